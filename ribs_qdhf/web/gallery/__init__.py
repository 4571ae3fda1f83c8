"""The page that shows an archive's elites."""
