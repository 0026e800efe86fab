"""Tools for testing operators."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubekin._controlplane import Cluster, ControlPlane
    from kubekin._runtime.background import Running
    from kubekin.testing._convergence import check_convergence
    from kubekin.testing._crds import crds_of
    from kubekin.testing._relay import Relay
    from kubekin.testing._simulate import Simulation, simulate

__all__ = [
    "Cluster",
    "ControlPlane",
    "Relay",
    "Running",
    "Simulation",
    "check_convergence",
    "crds_of",
    "simulate",
]

# pytest imports this package in every project that has kubekin installed, so it loads nothing.
_HOMES = {
    "Cluster": "kubekin._controlplane",
    "ControlPlane": "kubekin._controlplane",
    "Relay": "kubekin.testing._relay",
    "Running": "kubekin._runtime.background",
    "Simulation": "kubekin.testing._simulate",
    "check_convergence": "kubekin.testing._convergence",
    "crds_of": "kubekin.testing._crds",
    "simulate": "kubekin.testing._simulate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
