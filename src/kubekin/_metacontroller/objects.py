"""Whole objects out of the engine's cache, by tracked reads, and the maps that hooks are sent."""

import hashlib
from collections.abc import Iterable
from functools import cache, cached_property

import msgspec

from kubekin._cache.entry import Entry, Keep, decode, identify
from kubekin._cache.view import View
from kubekin._engine.declarations import Index
from kubekin._engine.reports import Ref
from kubekin._engine.run import Run
from kubekin._errors import KubekinError
from kubekin._model.kinds import ApiResource, Json, Kind
from kubekin._model.meta import ObjectMeta
from kubekin._model.selectors import Selector


class Seen:
    """One version of one object. Its `document` is shared: never change it."""

    def __init__(self, resource: ApiResource, entry: Entry) -> None:
        self.resource = resource
        self.entry = entry
        self.meta = entry.meta
        self.version = entry.resource_version
        self.ref = Ref(kind_served(resource), entry.meta.namespace, entry.meta.name)

    @classmethod
    def of(cls, resource: ApiResource, answer: bytes) -> "Seen":
        return cls(resource, decode(answer, identify(answer).resource_version, (), Keep.WHOLE))

    @cached_property
    def document(self) -> Json:
        # The items of a built-in kind's list do not say what they are.
        named = {"apiVersion": self.resource.api_version, "kind": self.resource.kind}
        return named | self.entry.document()

    @property
    def terminating(self) -> bool:
        return self.meta.deletion_timestamp is not None


@cache
def kind_served(resource: ApiResource) -> Kind:
    return Kind(resource.api_version, resource.kind)


def may_be_built_in(kind: Kind) -> bool:
    return "." not in kind.group or kind.group.endswith(".k8s.io")


def controller_uid(meta: ObjectMeta) -> str | None:
    return next((owner.uid for owner in meta.owner_references or () if owner.controller), None)


def controlled_by(run: Run, kind: Kind, owner: ObjectMeta) -> list[Seen]:
    """In the owner's namespace, if it has one."""
    key = f"{owner.namespace}/{owner.uid}"
    return _whole(_view(run, kind), run.lookup(_by_controller(kind), key))


def named(run: Run, kind: Kind, namespace: str | None, name: str) -> list[Seen]:
    """In all namespaces, for None."""
    view = _view(run, kind)
    if namespace is None:
        return _whole(view, run.lookup(_by_name(kind), name))
    return _whole(view, filter(None, [run.read(view, (namespace, name))]))


def selected(run: Run, kind: Kind, namespace: str | None, selector: Selector) -> list[Seen]:
    return _whole(_view(run, kind), run.select(kind, namespace, selector))


def _view(run: Run, kind: Kind) -> View:
    """A watch that is on its way is waited for in silence, but one that is refused is an error."""
    view = run.view(kind)
    if (gap := view.gap()) is not None and gap.refused:
        run.track(kind)
        raise KubekinError(f"cannot watch {kind}: {gap.error}")
    return view


def _whole(view: View, found: Iterable[Json]) -> list[Seen]:
    assert view.resource is not None
    keys = ((each["metadata"].get("namespace", ""), each["metadata"]["name"]) for each in found)
    return [Seen(view.resource, view.entries[key]) for key in keys]


@cache
def _by_controller(kind: Kind) -> Index[Json]:
    def controller(obj: Json) -> list[str]:
        owners = obj["metadata"].get("ownerReferences") or ()
        places = {"", obj["metadata"].get("namespace", "")}
        return [f"{at}/{each['uid']}" for each in owners if each.get("controller") for at in places]

    return Index(kind, controller)


@cache
def _by_name(kind: Kind) -> Index[Json]:
    return Index(kind, lambda obj: [obj["metadata"]["name"]])


def as_map(
    kinds: Iterable[Kind], objects: Iterable[Seen], namespace: str, version: str
) -> dict[str, Json]:
    """By kind and then by name, for a hook of this version and a parent in this namespace."""
    groups: dict[str, Json] = {f"{kind.kind}.{kind.api_version}": {} for kind in kinds}
    for each in objects:
        kind, place, name, _ = each.ref
        bare = not place or (version == "v1" and place == namespace)
        groups[f"{kind.kind}.{kind.api_version}"][name if bare else f"{place}/{name}"] = (
            each.document
        )
    return groups


def fingerprint(document: Json) -> bytes:
    return hashlib.sha256(msgspec.json.encode(document, order="sorted")).digest()
