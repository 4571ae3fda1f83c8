"""The page that a crowd export writes, in which a worker answers with no server."""
