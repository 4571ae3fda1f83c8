"""Archives whose measures are learned: the grid, the CVT and the spread archive."""
