"""The pages on which people judge triplets, browse an archive and compare runs. They need the web extra."""
