"""Choosing a few good and varied items from many that already exist."""
