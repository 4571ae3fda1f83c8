"""Judges, the choice of triplets, one fit, and advice."""
