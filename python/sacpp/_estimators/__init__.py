"""The estimators of a stream."""
