"""The chaos learner and its expansion."""
