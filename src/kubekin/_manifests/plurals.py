"""How a kind is served, as far as that can be told without a cluster."""

import importlib
import importlib.util
from typing import NamedTuple

from kubekin._model.kinds import Kind, Model, Resource, info_of, plural_of


class Served(NamedTuple):
    plural: str
    namespaced: bool


def guess(model: Model) -> tuple[Served, bool]:
    """The plural and scope, and whether a model vouches for them."""
    kind = model if isinstance(model, Kind) else info_of(model).kind
    # A projection of a built-in kind need not say its scope: on a cluster, discovery does.
    known = _shipped(kind) or (None if isinstance(model, Kind) else model)
    if known is None:
        return Served(plural_of(kind.kind), True), False
    info = info_of(known)
    return Served(info.plural, info.namespaced), True


def _shipped(kind: Kind) -> type[Resource] | None:
    for version in (kind.api_version.rpartition("/")[2], "v1"):
        name = f"kubekin.models.{kind.group.partition('.')[0] or 'core'}_{version}"
        if importlib.util.find_spec(name) is not None:
            found = getattr(importlib.import_module(name), kind.kind, None)
            if hasattr(found, "__kubekin__") and info_of(found).kind.group == kind.group:  # type: ignore[arg-type]
                return found
    return None
