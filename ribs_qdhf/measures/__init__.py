"""Models that turn features into measures."""
