"""Users' tables and labels, as numbers for the core."""
