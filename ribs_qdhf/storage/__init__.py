"""Files in open formats, written atomically and read without unpickling."""
