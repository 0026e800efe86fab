"""The way to an API server: credentials, discovery, requests and watch streams."""
