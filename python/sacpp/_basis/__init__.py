"""Input laws and their orthonormal bases."""
