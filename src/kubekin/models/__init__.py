"""Typed models of the built-in kinds and Gateway API, one module for each API group and version."""
