"""A language or vision model as the judge."""
