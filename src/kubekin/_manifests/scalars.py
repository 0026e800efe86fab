"""The schemas of scalar types, each accepting no more than msgspec decodes."""

import re

from msgspec import inspect as types

from kubekin._model.kinds import Json

INT_OR_STRING = "x-kubernetes-int-or-string"

_DAY = r"0*[1-9]\d*-\d\d-\d\d"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?"
_ZONE = r"([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)"
_NUMBER = r"\d{1,8}(\.\d+)?"
# The server's own checks of these formats let through values that Python has no place for.
_TEXTS: dict[type[types.Type], Json] = {
    types.DateTimeType: {
        "format": "date-time",
        "pattern": f"^{_DAY}[Tt]{_CLOCK}{_ZONE}$",
    },
    types.DateType: {"format": "date", "pattern": f"^{_DAY}$"},
    types.TimeType: {"pattern": f"^{_CLOCK}{_ZONE}?$"},
    types.TimeDeltaType: {
        "pattern": rf"^-?P(\d{{1,8}}D|(\d{{1,8}}D)?T(\d{{1,8}}H|(\d{{1,8}}H)?"
        rf"(\d{{1,8}}M|(\d{{1,8}}M)?{_NUMBER}S)))$"
    },
    types.UUIDType: {
        "format": "uuid",
        "pattern": r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
    },
    types.DecimalType: {"pattern": r"^[+-]?\d+(\.\d+)?([eE][+-]?\d{1,6})?$"},
}
_NOT_IN_RE2 = re.compile(r"\(\?(<?[=!]|P=|[>(#])|[*+?}]\+")
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]")


class InexpressibleError(Exception):
    """Why a type has no schema, as the end of a sentence that begins with the field."""


def scalar_schema(declared: types.Type) -> Json | None:
    """The schema of a type, or None if it is not a scalar."""
    match declared:
        case types.BoolType():
            return {"type": "boolean"}
        case types.IntType():
            return {"type": "integer", "format": "int64", **_bounds(declared)}
        case types.FloatType():
            return {"type": "number", **_bounds(declared)}
        case types.StrType():
            lengths = given(minLength=declared.min_length, maxLength=declared.max_length)
            return {"type": "string", **lengths, **given(pattern=_re2(declared.pattern))}
        case types.BytesType() | types.ByteArrayType():
            # The server's check of this format refuses the empty string.
            base64 = [{"format": "byte"}, {"maxLength": 0}]
            return {"type": "string", "anyOf": base64, **_base64_lengths(declared)}
        case types.LiteralType():
            return _choice(list(declared.values))
        case types.EnumType():
            return _choice([member.value for member in declared.cls])
        case types.DateTimeType(tz=False):
            raise InexpressibleError("has no time zone, which Kubernetes requires: drop tz=False")
        case types.TimeType(tz=bool(zoned)):
            return {"type": "string", "pattern": f"^{_CLOCK}{_ZONE * zoned}$"}
    text = _TEXTS.get(type(declared))
    return text and {"type": "string", **text}


def union_schema(members: list[Json]) -> Json:
    """One schema for several types. Kubernetes has just two such: a number, and int-or-string."""
    by_type = {member.get("type"): dict(member) for member in members}
    if len(by_type) == len(members):
        integer, number, text = (by_type.pop(name, {}) for name in ("integer", "number", "string"))
        if not by_type and "enum" not in integer and not text.keys() & {"format", "anyOf"}:
            # Whole numbers are decoded as the integer member, so its bounds must hold too.
            merged = {**number, **integer, **text}
            merged.pop("format", None)
            if not text:
                return {**merged, "type": "number"}
            if integer:
                del merged["type"]
                if choices := merged.pop("enum", None):
                    merged["pattern"] = f"^({'|'.join(map(_escaped, choices))})$"
                return {INT_OR_STRING: True, **merged}
    raise InexpressibleError(
        "is a union that Kubernetes cannot express: only `int | str`, `int | float` and"
        " `X | None` can be; use a field for each choice, or Any"
    )


def given(**keywords: object) -> Json:
    return {name: value for name, value in keywords.items() if value is not None}


def _bounds(declared: types.IntType | types.FloatType) -> Json:
    return given(
        minimum=declared.ge if declared.gt is None else declared.gt,
        exclusiveMinimum=declared.gt is not None or None,
        maximum=declared.le if declared.lt is None else declared.lt,
        exclusiveMaximum=declared.lt is not None or None,
        multipleOf=declared.multiple_of,
    )


def _choice(values: list[object]) -> Json:
    found = {type(value) for value in values}
    for python_type, name in ((str, "string"), (int, "integer"), (bool, "boolean")):
        if found == {python_type}:
            return {"type": name, "enum": values}
    if found == {int, str}:
        return {INT_OR_STRING: True, "enum": values}
    raise InexpressibleError("has choices that are not all strings or integers")


def _base64_lengths(declared: types.BytesType | types.ByteArrayType) -> Json:
    """Limits on bytes as limits on their text, where each `=` stands for one byte fewer."""
    schema: Json = {}
    edges = []
    if least := declared.min_length:
        length = schema["minLength"] = (least + 2) // 3 * 4
        too_padded = {"pattern": "=" * (-least % 3 + 1) + "$"}
        edges.append({"anyOf": [{"minLength": length + 1}, {"not": too_padded}]})
    if (most := declared.max_length) is not None:
        length = schema["maxLength"] = (most + 2) // 3 * 4
        if padding := "=" * (-most % 3):
            edges.append({"anyOf": [{"maxLength": length - 1}, {"pattern": f"{padding}$"}]})
    return {**schema, **given(allOf=edges or None)}


def _re2(pattern: str | None) -> str | None:
    if pattern is None:
        return None
    atoms = _ESCAPE_OR_CLASS.findall(pattern)
    refers_back = any(re.fullmatch(r"\\[1-9]", atom) for atom in atoms)
    if refers_back or _NOT_IN_RE2.search(_ESCAPE_OR_CLASS.sub("x", pattern)):
        raise InexpressibleError(
            f"has the pattern {pattern!r}, but Kubernetes uses RE2: write it without"
            " lookarounds, back-references and possessive repeats"
        )
    return _ESCAPE_OR_CLASS.sub(lambda atom: r"\z" if atom[0] == r"\Z" else atom[0], pattern)


def _escaped(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
