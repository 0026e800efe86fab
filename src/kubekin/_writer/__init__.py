"""Performs what the engine plans."""
