"""Named methods, the run folder, pictures and the command line."""
