"""Reference operators, written on the public API alone."""
