"""A run's folder. docs/formats.md describes its files."""
