"""The three-way merge of `dynamic-apply`, which needs no schema. It changes none of its inputs."""

from typing import Any

import msgspec

from kubekin._errors import KubekinError
from kubekin._metacontroller.golang import marshal
from kubekin._model.kinds import Json
from kubekin._model.meta import SYSTEM_METADATA

LAST_APPLIED = "metacontroller.k8s.io/last-applied-configuration"
_MERGE_KEYS = ("containerPort", "port", "mountPath", "name", "uid", "ip", "path")


def equal(one: Any, other: Any, *, null_is_absent: bool = True) -> bool:
    """Equality of JSON values: `1.0` is `1`, and `true` is not."""
    if isinstance(one, dict) and isinstance(other, dict):
        if not null_is_absent and one.keys() != other.keys():
            return False
        pairs = [(one.get(key), other.get(key)) for key in one.keys() | other.keys()]
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        pairs = list(zip(one, other, strict=True))
    else:
        return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)
    return all(equal(a, b, null_is_absent=null_is_absent) for a, b in pairs)


def merge(live: Any, last: Any, desired: Any) -> Any:
    if isinstance(live, dict):
        return _merge_objects(live, _as(dict, last), _as(dict, desired))
    if not isinstance(live, list):
        return desired
    lists = (live, _as(list, last), _as(list, desired))
    for key in _MERGE_KEYS:
        keyed = [found for items in lists if (found := _by_key(items, key)) is not None]
        if len(keyed) == len(lists) and _stored_as_sent(key, keyed[0], keyed[1]):
            return list(_merge_objects(*keyed).values())
    return lists[2]


def _merge_objects(live: Json, last: Json, desired: Json) -> Json:
    merged = {key: value for key, value in live.items() if key in desired or key not in last}
    for key, value in desired.items():
        merged[key] = merge(live.get(key), last.get(key), value)
    return merged


def _as(shape: type, value: Any) -> Any:
    return value if isinstance(value, shape) else shape()


def _by_key(items: list[Any], key: str) -> Json | None:
    """None unless the key tells all the items apart."""
    keyed = {}
    for item in items:
        if (value := item.get(key) if isinstance(item, dict) else None) is None:
            return None
        keyed[value if isinstance(value, str) else marshal(value)] = item
    return keyed if len(keyed) == len(items) else None


def _stored_as_sent(key: str, live: Json, last: Json) -> bool:
    """A key that is an object may have gained defaults, and its item would be added for ever."""
    return all(text in live for text, item in last.items() if isinstance(item[key], dict | list))


def with_metadata(document: Json, **fields: Any) -> Json:
    return document | {"metadata": document["metadata"] | fields}


def annotated(document: Json, text: str) -> Json:
    annotations = document["metadata"].get("annotations") or {}
    return with_metadata(document, annotations=annotations | {LAST_APPLIED: text})


def updated(live: Json, desired: Json) -> Json | None:
    """The whole object to store, or None if the live one does not differ."""
    text = (live["metadata"].get("annotations") or {}).get(LAST_APPLIED)
    try:
        last = msgspec.json.decode(text, type=dict[str, Any] | None) if text else None
    except (msgspec.DecodeError, RecursionError):
        raise KubekinError(
            f"its annotation {LAST_APPLIED} is not a JSON object: remove the annotation"
        ) from None
    merged: Json = merge(live, last, desired)
    _restore(merged, live, ("status",))
    _restore(merged["metadata"], live["metadata"], SYSTEM_METADATA)
    # Text that means the same stays, however it is spelt: a rewrite could recreate the child.
    same = text and equal(last, desired, null_is_absent=False)
    merged = annotated(merged, text if same and text else marshal(desired))
    return None if equal(merged, live) else merged


def _restore(merged: Json, live: Json, keys: tuple[str, ...]) -> None:
    for key in keys:
        if key in live:
            merged[key] = live[key]
        else:
            merged.pop(key, None)


def stripped(document: Json) -> Json:
    """Without all that is not the hook's to say."""
    metadata = {k: v for k, v in document["metadata"].items() if k not in SYSTEM_METADATA}
    annotations = metadata.pop("annotations", None) or {}
    if annotations := {k: v for k, v in annotations.items() if k != LAST_APPLIED}:
        metadata["annotations"] = annotations
    return {k: v for k, v in document.items() if k != "status"} | {"metadata": metadata}
