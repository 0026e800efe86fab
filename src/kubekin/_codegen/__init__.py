"""Typed models from OpenAPI v3: sources are translated to records, named, and rendered."""
