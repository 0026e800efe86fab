"""The fault relay: a proxy between an operator and the real API server."""
