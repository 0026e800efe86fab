"""The benchmark's one error."""

from kubekin._errors import KubekinError


class Failure(KubekinError):
    """A run gave no figures: its contender ended, timed out or left the wrong state."""
