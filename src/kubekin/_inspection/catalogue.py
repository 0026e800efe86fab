"""How kinds are served when there is no server to ask: from CRDs and models."""

import contextlib
import importlib
from collections.abc import Iterable
from functools import cache
from typing import Any

from kubekin._engine.declarations import ControllerSpec
from kubekin._errors import KubekinError
from kubekin._manifests.structural import structural_schema
from kubekin._model.kinds import ApiResource, Json, Kind, Model, Resource, info_of, plural_of
from kubekin._model.schema import Schema

GATEWAY_API = "gateway.networking.k8s.io"

_OPEN = "x-kubernetes-preserve-unknown-fields"
ANYTHING = Schema.of_crd({_OPEN: True})  # unlike Schema.OPEN, it knows the metadata


class Catalogue:
    """A CRD decides first, then the operator's models, then the shipped ones.

    A kind that none of them knows is namespaced, and has a status and any fields.
    """

    def __init__(self, specs: Iterable[ControllerSpec]) -> None:
        self._described: dict[Kind, tuple[ApiResource, Schema]] = {}
        self._models: dict[Kind, type[Resource]] = {}
        self._has_claims: set[Kind] = set()
        self._declared: set[Kind] = set()
        for spec in specs:
            self._declared.update(item.kind for item in spec.declarations)
            self._has_claims.update(item.kind for item in spec.status)
            for item in (*spec.status, *spec.declarations):
                self.learn_model(item.model)

    def learn_model(self, model: Model) -> None:
        if not isinstance(model, Kind):
            info = info_of(model)
            if info.define or info.kind not in self._models:
                self._models[info.kind] = model

    def learn_crd(self, crd: Json) -> None:
        try:
            spec = crd["spec"]
            names, namespaced = spec["names"], spec["scope"] == "Namespaced"
            for version in spec["versions"]:
                kind = Kind(f"{spec['group']}/{version['name']}", names["kind"])
                has_status = "status" in version.get("subresources", ())
                self._described[kind] = (
                    ApiResource(
                        kind.api_version, kind.kind, names["plural"], namespaced, has_status
                    ),
                    Schema.of_crd(version["schema"]["openAPIV3Schema"]),
                )
        except (LookupError, TypeError, AttributeError) as error:
            lack = f"lacks {error}" if isinstance(error, KeyError) else "has a malformed spec"
            raise KubekinError(f"the CRD {crd['metadata']['name']} {lack}: mend it") from None

    def refuse_near_miss(self, kind: Kind) -> None:
        """A server would convert or refuse it. Here it would go unseen."""
        for other in () if kind in self._declared else self._declared:
            if (other.group, other.kind) == (kind.group, kind.kind):
                raise KubekinError(
                    f"a {kind} is given, but the operator reads {other.api_version}, and only a "
                    "server converts between versions: change its apiVersion"
                )
            if str(other).lower() == str(kind).lower():
                raise KubekinError(f"there is no kind {kind.kind}: write it as {other.kind}")

    def describe(self, kind: Kind) -> tuple[ApiResource, Schema]:
        if kind not in self._described:
            self._described[kind] = self._from_model(kind)
        return self._described[kind]

    def defined_schema(self, kind: Kind) -> Schema:
        """Open unless a model defines the kind: any other model may be a mere projection."""
        model = self._models.get(kind)
        if model is not None and info_of(model).define:
            with contextlib.suppress(KubekinError):  # `crds` tells why it has no CRD
                return _schema_of(model)
        return Schema.OPEN

    def _from_model(self, kind: Kind) -> tuple[ApiResource, Schema]:
        model = self._models.get(kind)
        if model is None or not info_of(model).define:
            model = shipped_model(kind) or model  # the author's may be a mere projection
        if model is None:
            plural = plural_of(kind.kind)
            return ApiResource(kind.api_version, kind.kind, plural, True, True), ANYTHING
        info = info_of(model)
        resource = ApiResource(
            kind.api_version, kind.kind, info.plural, info.namespaced, info.status_subresource
        )
        return resource, _schema_of(model) if kind in self._has_claims else ANYTHING


@cache
def shipped_model(kind: Kind) -> type[Resource] | None:
    group, _, version = kind.api_version.rpartition("/")
    name = f"{group.partition('.')[0] or 'core'}_{version}"
    try:
        model = getattr(importlib.import_module(f"kubekin.models.{name}"), kind.kind, None)
    except ModuleNotFoundError:
        return None
    info = getattr(model, "__kubekin__", None)
    return model if info is not None and info.kind == kind else None


@cache
def _schema_of(model: type[Resource]) -> Schema:
    info = info_of(model)
    if info.define:
        return Schema.of_crd(structural_schema(model))
    with contextlib.suppress(KubekinError):  # a model need not be one that a CRD can express
        return Schema.of_crd(loosened(structural_schema(model), info.kind))
    return ANYTHING


def loosened(schema: Json, kind: Kind) -> Json:
    """A model's schema, changed to stand in for that of a kind that has more fields."""
    for name, field in schema["properties"].items():
        if name != "metadata":
            _open(field)
    schema[_OPEN] = True
    # An author's own model seldom gives a list's keys, and `within=` is mostly about this one.
    listeners = schema["properties"].get("status", {}).get("properties", {}).get("listeners")
    if kind.group == GATEWAY_API and listeners and "name" in listeners["items"].get("required", ()):
        listeners |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
    return schema


def _open(schema: Any) -> None:
    if not isinstance(schema, dict):
        return
    if "properties" in schema:
        schema[_OPEN] = True
    fields = schema.get("properties", {}).values()
    for inner in (*fields, schema.get("items"), schema.get("additionalProperties")):
        _open(inner)
