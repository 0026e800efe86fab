"""Typed models of the built-in kinds, one module for each API group and version."""
