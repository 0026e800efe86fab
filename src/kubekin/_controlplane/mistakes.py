"""What `Cluster` and `Simulation` both refuse, in the same words."""

from kubekin._errors import KubekinError


class MissingError(KubekinError, LookupError):
    """As a `LookupError`, it is "not yet" to `wait`."""

    def __init__(self, kind: str, namespace: str, name: str) -> None:
        super().__init__(f"there is no {kind} {f'{namespace}/' if namespace else ''}{name}")


def refuse_wrapped_status(patch: object) -> None:
    """A status may have a field named `status`, so only the plainest case is taken for a slip."""
    if isinstance(patch, dict) and list(patch) == ["status"] and isinstance(patch["status"], dict):
        raise KubekinError(
            'patch_status takes what goes under "status": write patch_status(kind, name, {...}), '
            'not patch_status(kind, name, {"status": {...}})'
        )
