"""Metacontroller's API on kubekin's engine: controllers written as webhooks."""
