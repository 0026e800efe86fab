"""Puts an operator's CRDs and a person's objects on the embedded control plane."""

import contextlib
from collections.abc import Iterator

from kubekin._cache.entry import SECRET
from kubekin._controlplane import Cluster
from kubekin._engine.redaction import redact
from kubekin._engine.reports import Ref
from kubekin._errors import KubekinError
from kubekin._inspection.catalogue import GATEWAY_API, loosened, shipped_model
from kubekin._inspection.objects import CRD, NAMESPACE, kind_in
from kubekin._manifests.crds import crd_for
from kubekin._model.kinds import Json, Kind, info_of
from kubekin._operator import Operator

_OF_ANOTHER_CLUSTER = ("uid", "resourceVersion", "managedFields", "creationTimestamp")


def stand_ins_for(operator: Operator) -> list[Json]:
    """CRDs for the custom kinds that it uses but does not define. They accept any other field."""
    crds: dict[Kind, Json] = {}
    for spec in operator._specs.values():
        for item in (*spec.status, *spec.declarations):
            kind, shipped = item.kind, shipped_model(item.kind)
            model = shipped or item.model
            built_in = shipped is not None and kind.group != GATEWAY_API
            if kind in crds or built_in or isinstance(model, Kind) or info_of(model).define:
                continue
            with contextlib.suppress(KubekinError):  # the operator will say that it is missing
                crds[kind] = crd_for(model)
                loosened(crds[kind]["spec"]["versions"][0]["schema"]["openAPIV3Schema"], kind)
    return list(crds.values())


class Seeder:
    """Sends only what has changed since it last did, so that edits by hand survive a reload."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._crds: dict[str, Json] = {}
        self._defined: list[Json] = []
        self._applied: dict[Ref, Json] = {}

    def install(self, defined: list[Json], stand_ins: list[Json], given: list[Json]) -> list[str]:
        """Returns the kinds whose CRDs are new or changed."""
        real = [each for each in given if kind_in(each) == CRD]
        chosen = {crd["metadata"]["name"]: crd for crd in (*stand_ins, *real, *defined)}
        for name in [name for name, crd in chosen.items() if crd in stand_ins]:
            if name not in self._crds and self._cluster.get(CRD, name) is not None:
                del chosen[name]  # someone has installed the real one
        changed = {name: crd for name, crd in chosen.items() if self._crds.get(name) != crd}
        self._cluster.install_crds(*map(_portable, changed.values()))
        self._crds |= changed
        self._defined = defined
        return [
            crd["spec"]["names"]["kind"] + (" (a stand-in)" if crd in stand_ins else "")
            for crd in changed.values()
        ]

    def install_given(self, given: list[Json]) -> None:
        self.install(self._defined, [], given)

    def apply(self, objects: list[Json]) -> Iterator[tuple[Ref, KubekinError | None]]:
        """Missing namespaces are made. Status is applied too, since nothing else here sets it."""
        for document in sorted(objects, key=lambda each: kind_in(each) != NAMESPACE):
            metadata = document["metadata"]
            ref = Ref(kind_in(document), metadata.get("namespace", ""), metadata["name"])
            if ref.kind == CRD or self._applied.get(ref) == document:
                continue
            try:
                if ref.namespace and self._cluster.get(NAMESPACE, ref.namespace) is None:
                    named = {"apiVersion": "v1", "kind": "Namespace"}
                    self._cluster.create(named | {"metadata": {"name": ref.namespace}})
                stored = self._cluster.apply(_portable(document), manager="kubekin-dev")
                if document.get("status") and stored.get("status") != document["status"]:
                    self._cluster.apply_status(_portable(document), manager="kubekin-dev")
            except KubekinError as error:
                secrets = [document] if ref.kind == SECRET else []
                yield ref, KubekinError(redact(str(error), secrets))
            else:
                self._applied[ref] = document
                yield ref, None


def _portable(document: Json) -> Json:
    metadata = {k: v for k, v in document["metadata"].items() if k not in _OF_ANOTHER_CLUSTER}
    return document | {"metadata": metadata}
