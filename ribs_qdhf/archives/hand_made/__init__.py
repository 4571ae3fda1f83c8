"""Archives for hand-made measures: several at once, novelty search, and two slots a cell."""
