"""A run's folder. docs/reference/formats.md describes its files."""
