"""Tools for testing operators."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubekin._controlplane import Cluster, ControlPlane
    from kubekin._controlplane.accounts import Account
    from kubekin._controlplane.records import Event, Write
    from kubekin._runtime.background import Running
    from kubekin.testing._convergence.check import check_convergence
    from kubekin.testing._crds import crds_of
    from kubekin.testing._relay.faults import Fault
    from kubekin.testing._relay.relay import Relay
    from kubekin.testing._relay.requests import Request
    from kubekin.testing._simulate import Simulation, simulate

__all__ = [
    "Account",
    "Cluster",
    "ControlPlane",
    "Event",
    "Fault",
    "Relay",
    "Request",
    "Running",
    "Simulation",
    "Write",
    "check_convergence",
    "crds_of",
    "simulate",
]

# pytest imports this package in every project that has kubekin installed, so it loads nothing.
_HOMES = {
    "Account": "_controlplane.accounts",
    "Cluster": "_controlplane",
    "ControlPlane": "_controlplane",
    "Event": "_controlplane.records",
    "Fault": "testing._relay.faults",
    "Relay": "testing._relay.relay",
    "Request": "testing._relay.requests",
    "Running": "_runtime.background",
    "Simulation": "testing._simulate",
    "Write": "_controlplane.records",
    "check_convergence": "testing._convergence.check",
    "crds_of": "testing._crds",
    "simulate": "testing._simulate",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"kubekin.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
