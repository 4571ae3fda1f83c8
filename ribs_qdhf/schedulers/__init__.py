"""When to ask the judge, refit the measures and re-insert the elites."""
