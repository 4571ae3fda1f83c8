"""Archives whose measures are learned, or several at once."""
