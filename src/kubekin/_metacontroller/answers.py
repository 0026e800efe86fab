"""What a hook may answer. Anything else is an error, and never reads as "no children"."""

import json
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec

from kubekin._client.bodies import MAX_DEPTH
from kubekin._errors import KubekinError
from kubekin._metacontroller.golang import number
from kubekin._model.kinds import Json
from kubekin._model.meta import LabelSelector
from kubekin._model.struct import Struct

T = TypeVar("T", bound=Struct)

_DECODER = msgspec.json.Decoder(float_hook=number)
_UNCHECKED = ("children", "attachments", "status")


class RelatedStatus(Struct):
    api_version: str
    kind: str
    metadata: Json
    status: Json
    force: bool | None = None


class SyncAnswer(Struct):
    """The keys of both controller kinds; each accepts only its own."""

    children: list[Json] | None = None
    attachments: list[Json] | None = None
    labels: dict[str, str | None] | None = None
    annotations: dict[str, str | None] | None = None
    status: Json | None = None
    resync_after_seconds: float | None = None
    finalized: bool | None = None
    related_status: list[RelatedStatus] | None = None

    @property
    def objects(self) -> list[Json]:
        return self.children or self.attachments or []


class RelatedRule(Struct):
    api_version: str
    resource: str
    label_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None
    namespace: str | None = None
    names: list[str] | None = None


class CustomizeAnswer(Struct):
    related_resources: list[RelatedRule] | None = None


def read_answer(body: bytes, model: type[T], keys: Collection[str], *, strict: bool) -> T:
    """`keys` are the top-level ones that this hook has. The error's text follows "answered"."""
    try:
        value = _DECODER.decode(body)
        _require_shallow(value)
    except RecursionError:
        raise KubekinError(f"JSON nested over {MAX_DEPTH} deep") from None
    except (msgspec.DecodeError, ValueError) as error:
        what = "an empty body" if not body.strip() else f"broken JSON ({error})"
        raise KubekinError(f"{what}; it must answer with a JSON object") from None
    known = {k: v for k, v in value.items() if k in keys} if isinstance(value, dict) else value
    try:
        answer = msgspec.convert(known, model)
    except msgspec.ValidationError as error:
        raise KubekinError(f"JSON of the wrong form: {error}") from None
    if strict:
        pairs = json.loads(body, object_pairs_hook=tuple)
        if complaint := _complaint(pairs, answer, keys, ""):
            raise KubekinError(f"{complaint}; remove it, or set responseUnMarshallMode to loose")
    return answer


def _require_shallow(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            item
            for each in level
            for item in (
                each.values() if type(each) is dict else each if type(each) is list else ()
            )
            if type(item) in (dict, list)
        ]
        if not level:
            return
    raise RecursionError


def _complaint(raw: Any, read: Any, keys: Collection[str] | None, where: str) -> str | None:
    """The first unknown or repeated key. In `raw` an object is a tuple of pairs."""
    if isinstance(raw, list) and isinstance(read, list):
        places = enumerate(zip(raw, read, strict=False))
        return next(filter(None, (_complaint(*p, None, f"{where}[{i}]") for i, p in places)), None)
    if not isinstance(raw, tuple):
        return None
    if isinstance(read, Struct):
        read = dict(zip(read.__struct_encode_fields__, msgspec.structs.astuple(read), strict=True))
        keys = keys or read
    seen = set()
    for key, _ in raw:
        if key in seen or (keys is not None and key not in keys):
            return (
                f"the {'repeated' if key in seen else 'unknown'} key {f'{where}.{key}'[1:]!r:.200}"
            )
        seen.add(key)
    inner = (_complaint(v, read[k], None, f"{where}.{k}") for k, v in raw if k not in _UNCHECKED)
    return next(filter(None, inner), None)
