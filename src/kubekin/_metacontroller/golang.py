"""JSON and durations as Go has them. Metacontroller compares its stored JSON as text."""

import json
import re
from decimal import Decimal
from typing import Any

from kubekin._errors import KubekinError

_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3}
_UNITS |= {"s": 1.0, "m": 60.0, "h": 3600.0}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")
_LONGEST_DURATION = 2**63 / 1e9
_string = json.JSONEncoder(ensure_ascii=False).encode


def marshal(value: Any) -> str:
    return _marshal(value).translate(_ESCAPES)


def _marshal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join([f"{_string(k)}:{_marshal(value[k])}" for k in sorted(value)]) + "}"
    if isinstance(value, list):
        return "[" + ",".join([_marshal(item) for item in value]) + "]"
    if isinstance(value, float):
        return _float(value)
    return _string(value)


def _float(value: float) -> str:
    if value and not 1e-6 <= abs(value) < 1e21:
        return repr(value).replace("e-0", "e-")
    return format(Decimal(repr(value)), "f").removesuffix(".0")


def number(text: str) -> int | float:
    """A JSON fraction. Go would send `1.0` on as `1`, and an integer field takes nothing else."""
    value = float(text)
    if value in (float("inf"), float("-inf")):
        raise ValueError("a number is out of range")
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def seconds(duration: str) -> float:
    text = duration[1:] if duration.startswith(("+", "-")) else duration
    total = sum(float(amount) * _UNITS[unit] for amount, unit in _PART.findall(text[:100]))
    malformed = not 0 < len(text) <= 100 or _PART.sub("", text)
    if text != "0" and (malformed or total > _LONGEST_DURATION):
        raise KubekinError(f"{duration!r:.100} is not a duration: write it as 500ms, 10s or 1m30s")
    return -total if duration.startswith("-") else total
