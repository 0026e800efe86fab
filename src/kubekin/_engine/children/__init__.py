"""Objects that a controller owns: their marks, drift and removal."""
