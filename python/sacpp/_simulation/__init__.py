"""Users' fields and simulators, and `find_root`."""
