"""kubekin beside controller-runtime and kopf: `make bench ARGS=--help`."""
