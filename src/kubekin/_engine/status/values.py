"""Status values: fitted to the schema, compared, and stamped."""

from typing import Any

from kubekin._model.kinds import Json
from kubekin._model.schema import Schema
from kubekin._model.wire import canonical

CONDITIONS = "conditions"
_UNORDERED = frozenset({CONDITIONS, "addresses", "ingress"})
_LONGEST = {"message": 32768, "reason": 1024}  # where the schema does not say
_SET_BY_US = ("observedGeneration", "lastTransitionTime")


def fitted(
    value: Any, schema: Schema, where: str, generation: int | None, unknown: list[str]
) -> Any:
    """The value without the fields that the schema lacks, which are added to `unknown`."""
    if isinstance(value, list):
        if where.endswith(f".{CONDITIONS}"):
            value = [_condition(entry, schema.items, generation) for entry in value]
        return [fitted(entry, schema.items, f"{where}[]", generation, unknown) for entry in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for name, item in value.items():
        if (field := schema.field(name)) is None:
            unknown.append(f"{where}.{name}")
        else:
            result[name] = fitted(item, field, f"{where}.{name}", generation, unknown)
    return result


def _condition(entry: Any, schema: Schema, generation: int | None) -> Any:
    if not isinstance(entry, dict):
        return entry
    entry = dict(entry)
    if generation is not None:
        entry.setdefault("observedGeneration", generation)
    for name in _SET_BY_US:
        if schema.field(name) is None:
            entry.pop(name, None)
    for name, longest in _LONGEST.items():
        field = schema.field(name)
        if not entry.get(name):
            entry.pop(name, None)
            if name in schema.required:
                entry[name] = ""
        elif field is not None and isinstance(entry[name], str):
            entry[name] = shortened(entry[name], field.max_length or longest)
    return entry


def shortened(text: str, limit: int) -> str:
    """Valid UTF-8 of at most `limit` bytes."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    return data[: max(limit - 3, 0)].decode(errors="ignore") + "..."[:limit]


def normal(value: Any, schema: Schema, name: str = "") -> Any:
    """A form in which empty and default values equal absent, and some lists have no order."""
    if isinstance(value, dict):
        result = {}
        for key, item in value.items():
            field = schema.field(key) or Schema.OPEN
            if item != field.default and (item := normal(item, field, key)) is not None:
                result[key] = item
        return result or None
    if isinstance(value, list):
        items = [normal(item, schema.items) for item in value]
        if name in _UNORDERED or schema.list_type != "atomic":
            items.sort(key=canonical)
        return items or None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def same(one: Any, other: Any, schema: Schema, name: str) -> bool:
    # Compared as JSON, because in Python True equals 1.
    return canonical(normal(one, schema, name)) == canonical(normal(other, schema, name))


def says_the_same(condition: Json, live: Json | None) -> bool:
    return live is not None and all(
        (condition.get(name) or "") == (live.get(name) or "")
        for name in ("status", "reason", "message")
    )


def stamped(value: Any, live: Any, schema: Schema, now: str, *, condition: bool) -> Any:
    """Give each condition its `lastTransitionTime`, which moves only when its status does."""
    if condition and isinstance(value, dict):
        if schema.field("lastTransitionTime") is None:
            return value
        unmoved = isinstance(live, dict) and live.get("status") == value.get("status")
        time = (unmoved and live.get("lastTransitionTime")) or value.get("lastTransitionTime", now)
        return {**value, "lastTransitionTime": time}
    if isinstance(value, list):
        entries = live if isinstance(live, list) else []
        return [
            stamped(entry, _twin(entry, entries, schema.items), schema.items, now, condition=False)
            for entry in value
        ]
    if not isinstance(value, dict):
        return value
    live = live if isinstance(live, dict) else {}
    result = {}
    for name, item in value.items():
        field = schema.field(name) or Schema.OPEN
        if name == CONDITIONS and isinstance(item, list):
            earlier = {c.get("type"): c for c in live.get(name) or () if isinstance(c, dict)}
            result[name] = [
                stamped(c, earlier.get(c.get("type")), field.items, now, condition=True)
                if isinstance(c, dict)
                else c
                for c in item
            ]
        else:
            result[name] = stamped(item, live.get(name), field, now, condition=False)
    return result


def _twin(entry: Any, entries: list[Any], schema: Schema) -> Any:
    """The live entry that differs from this one in its conditions alone."""
    if not isinstance(entry, dict) or CONDITIONS not in entry:
        return None

    def rest(of: Json) -> Any:
        return normal({name: item for name, item in of.items() if name != CONDITIONS}, schema)

    return next((e for e in entries if isinstance(e, dict) and rest(e) == rest(entry)), None)


def fill_required(value: Any, schema: Schema) -> bool:
    """Put back, empty, the required lists that are missing. True if there were any."""
    if isinstance(value, list):
        return sum(fill_required(entry, schema.items) for entry in value) > 0
    if not isinstance(value, dict):
        return False
    filled = False
    for name in schema.required:
        field = schema.field(name)
        if name not in value and field is not None and field.items is not Schema.OPEN:
            value[name], filled = [], True
    for name, item in value.items():
        filled = fill_required(item, schema.field(name) or Schema.OPEN) or filled
    return filled


def merge_patch(before: Json, after: Json) -> Json:
    patch: Json = {name: None for name in before if name not in after}
    for name, value in after.items():
        earlier = before.get(name)
        if isinstance(value, dict) and isinstance(earlier, dict):
            if inner := merge_patch(earlier, value):
                patch[name] = inner
        elif canonical(value) != canonical(earlier):
            patch[name] = value
    return patch
