"""The page on which people answer triplets."""
