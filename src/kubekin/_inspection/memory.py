"""An end that stores what it is sent, literally.

It is not an API server: nothing is defaulted, validated, admitted or collected.
"""

import base64
import uuid
from collections.abc import Iterable
from itertools import count

import msgspec

from kubekin._cache.entry import SECRET, Key, metadata_of
from kubekin._cache.source import Source
from kubekin._engine.reports import Ref
from kubekin._engine.target import Request
from kubekin._engine.timers import Clock
from kubekin._errors import ApiError, KubekinError
from kubekin._inspection import ownership
from kubekin._inspection.catalogue import Catalogue
from kubekin._inspection.objects import CRD, kind_in
from kubekin._inspection.strays import stray_fields
from kubekin._model.kinds import ApiResource, Json, Kind
from kubekin._model.schema import Schema
from kubekin._model.selectors import fields_match
from kubekin._model.wire import canonical, timestamp

_DEFAULT_NAMESPACE = "default"

_MANAGER = "test"


class Memory:
    def __init__(self, catalogue: Catalogue, clock: Clock) -> None:
        self.catalogue = catalogue
        self.objects: dict[Kind, dict[Key, Json]] = {}
        self.strays: list[tuple[Ref, str]] = []  # fields that a person gave, and their kind lacks
        self._clock = clock
        self._version = 1  # which no object may have
        self._serials = count()

    # What the engine asks.

    def describe(self, kind: Kind, *, with_schema: bool) -> tuple[ApiResource, Schema | None]:
        return self.catalogue.describe(kind)

    def fill(self, source: Source) -> None:
        source.list_started()
        for document in self.objects.get(source.kind, {}).values():
            if _matches(source, document):
                source.list_item(msgspec.json.encode(document))
        source.list_finished(str(self._version))

    def perform(self, request: Request) -> bytes | None:
        kind = Kind(request.resource.api_version, request.resource.kind)
        key, body = request.key, request.body
        live = self.objects.get(kind, {}).get(key)
        if request.verb == "get":
            return None if live is None else msgspec.json.encode(live)
        if request.verb == "rehearse":
            return msgspec.json.encode(body)
        # The engine learns that a name is taken from the refusal of its create.
        version = body.get("metadata", body)["resourceVersion"]
        if live is not None and version != live["metadata"]["resourceVersion"]:
            raise ApiError(409, f"{Ref(kind, *key)} has another version", reason="Conflict")
        if request.verb == "delete":
            return msgspec.json.encode(self.remove(kind, key))
        write = ownership.applied if request.verb == "apply" else ownership.patched
        schema = self.catalogue.describe(kind)[1]
        base = live or self._blank(kind, key, {})
        written = write(base, body, schema, request.manager, request.subresource)
        return msgspec.json.encode(self._store(kind, key, written))

    # What a person does.

    def load(self, documents: Iterable[Json]) -> None:
        for document in sorted(documents, key=lambda document: kind_in(document) != CRD):
            self.apply(document)

    def apply(self, document: Json) -> Ref:
        kind, metadata = kind_in(document), document["metadata"]
        self.catalogue.refuse_near_miss(kind)
        key = self.key(kind, metadata["name"], metadata.get("namespace"))
        try:
            metadata_of(msgspec.json.encode(document))
        except msgspec.ValidationError as error:
            raise KubekinError(f"{Ref(kind, *key)} is malformed: {error}") from None
        if kind == CRD:
            self.catalogue.learn_crd(document)
        if kind == SECRET:
            _fold_string_data(document)
        live = self.objects.get(kind, {}).get(key)
        schema = self.catalogue.describe(kind)[1]
        if live is None and metadata.get("managedFields"):  # it was saved from a cluster
            written = document | {
                "metadata": metadata | self._blank(kind, key, metadata)["metadata"]
            }
        else:
            base = live or self._blank(kind, key, metadata)
            written = ownership.reapplied(base, document, schema, _MANAGER)
        self._store(kind, key, written)
        self._note_strays(kind, key, document)
        return Ref(kind, *key)

    def patch(self, kind: Kind, key: Key, patch: Json) -> None:
        live = self.objects.get(kind, {}).get(key)
        if live is None:
            raise KubekinError(f"there is no {Ref(kind, *key)} to patch")
        written = ownership.patched(live, patch, self.catalogue.describe(kind)[1], _MANAGER)
        if kind == SECRET:
            _fold_string_data(written)
        self._store(kind, key, written)
        self._note_strays(kind, key, patch)

    def remove(self, kind: Kind, key: Key) -> Json:
        self._version += 1
        gone = self.objects.get(kind, {}).pop(key, {"metadata": {}})
        return {"metadata": {"uid": gone["metadata"].get("uid", "")}}

    def key(self, kind: Kind, name: str, namespace: str | None) -> Key:
        namespaced = self.catalogue.describe(kind)[0].namespaced
        return (namespace or _DEFAULT_NAMESPACE if namespaced else ""), name

    def deliver(self, source: Source, key: Key) -> None:
        """Tell a source of an object's present state, as its watch would."""
        document = self.objects.get(source.kind, {}).get(key)
        if document is not None and _matches(source, document):
            source.changed(msgspec.json.encode(document))
        elif (entry := source.entries.get(key)) is not None:
            metadata = {"namespace": key[0], "name": key[1], "uid": entry.meta.uid}
            metadata["resourceVersion"] = str(self._version)
            source.deleted(msgspec.json.encode({"metadata": metadata}))

    def _note_strays(self, kind: Kind, key: Key, given: Json) -> None:
        sentences = stray_fields(kind, given, self.catalogue.defined_schema(kind))
        self.strays += [(Ref(kind, *key), sentence) for sentence in sentences]

    def _blank(self, kind: Kind, key: Key, given: Json) -> Json:
        uid = uuid.uuid5(uuid.NAMESPACE_URL, f"{Ref(kind, *key)} {next(self._serials)}")
        born = timestamp(self._clock.now())
        made = {"uid": str(uid), "generation": 1, "creationTimestamp": born}
        metadata: Json = {"name": key[1], **({"namespace": key[0]} if key[0] else {})}
        metadata |= {name: given.get(name) or value for name, value in made.items()}
        return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}

    def _store(self, kind: Kind, key: Key, document: Json) -> Json:
        stored = self.objects.setdefault(kind, {})
        live, metadata = stored.get(key), document["metadata"]
        if not key[0]:
            metadata.pop("namespace", None)
        if live is not None:
            if canonical(live) == canonical(document):
                return live
            metadata["generation"] += _intent(live) != _intent(document)
        self._version += 1
        metadata["resourceVersion"] = str(self._version)
        stored[key] = document
        return document


def _intent(document: Json) -> bytes:
    return canonical({k: v for k, v in document.items() if k not in ("metadata", "status")})


def _matches(source: Source, document: Json) -> bool:
    metadata = document["metadata"]
    return (
        source.covers(metadata.get("namespace"))
        and source.labels.matches(metadata.get("labels", {}))
        and (not source.fields or fields_match(source.fields, document))
    )


def _fold_string_data(secret: Json) -> None:
    """`stringData` is only a way to write `data`: no function ever reads it."""
    plain, data = secret.pop("stringData", {}), secret.get("data", {})
    is_text = isinstance(plain, dict) and all(isinstance(text, str) for text in plain.values())
    if not is_text or not isinstance(data, dict):
        name = secret["metadata"]["name"]
        raise KubekinError(f"the values of Secret {name} must be strings: quote them")
    if plain:
        secret["data"] = data | {k: base64.b64encode(v.encode()).decode() for k, v in plain.items()}
