"""The life of a running operator."""
