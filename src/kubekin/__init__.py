"""Kubernetes operators as plain functions over related objects."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubekin._effects.api import Client
    from kubekin._effects.context import EffectContext
    from kubekin._effects.lifespan import Lifespan
    from kubekin._effects.loading import LoadContext, Mirror
    from kubekin._engine.context import Child, Claim, Context
    from kubekin._engine.declarations import Index, Watch, index
    from kubekin._engine.reader import Reader, derived
    from kubekin._engine.reports import Problem
    from kubekin._errors import (
        ApiError,
        KindNotServedError,
        KubekinError,
        PermanentError,
        TemporaryError,
        UnreachableError,
    )
    from kubekin._model.kinds import Column, Kind, Resource, resource
    from kubekin._model.replicas import ReplicaError, ReplicaStatus
    from kubekin._model.struct import Struct
    from kubekin._operator import Effect, Load, Operator

__all__ = [
    "ApiError",
    "Child",
    "Claim",
    "Client",
    "Column",
    "Context",
    "Effect",
    "EffectContext",
    "Index",
    "Kind",
    "KindNotServedError",
    "KubekinError",
    "Lifespan",
    "Load",
    "LoadContext",
    "Mirror",
    "Operator",
    "PermanentError",
    "Problem",
    "Reader",
    "ReplicaError",
    "ReplicaStatus",
    "Resource",
    "Struct",
    "TemporaryError",
    "UnreachableError",
    "Watch",
    "derived",
    "index",
    "resource",
]

# Loaded on first use: `kubekin --help` and the pytest plugin import this package too.
_HOMES = {
    "_errors": (
        "ApiError",
        "KindNotServedError",
        "KubekinError",
        "PermanentError",
        "TemporaryError",
        "UnreachableError",
    ),
    "_model.kinds": ("Column", "Kind", "Resource", "resource"),
    "_model.struct": ("Struct",),
    "_engine.context": ("Child", "Claim", "Context"),
    "_engine.declarations": ("Index", "Watch", "index"),
    "_engine.reader": ("Reader", "derived"),
    "_engine.reports": ("Problem",),
    "_effects.api": ("Client",),
    "_effects.context": ("EffectContext",),
    "_effects.lifespan": ("Lifespan",),
    "_operator": ("Effect", "Load", "Operator"),
    "_effects.loading": ("LoadContext", "Mirror"),
    "_model.replicas": ("ReplicaError", "ReplicaStatus"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(importlib.import_module(f"kubekin.{home}"), name)
                return value
        raise AttributeError(f"module 'kubekin' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
