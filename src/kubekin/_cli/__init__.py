"""The `kubekin` command."""
