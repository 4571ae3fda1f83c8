"""Judges, the choice of triplets, and the store of judgments."""
