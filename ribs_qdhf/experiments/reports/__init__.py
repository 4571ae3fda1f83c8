"""A run's pictures, and its scores on the terminal."""
