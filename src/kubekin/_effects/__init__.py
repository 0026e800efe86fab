"""Functions that act on the outside world."""
