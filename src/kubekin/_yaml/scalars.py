"""What an unquoted scalar means to kubectl, whose rules are neither YAML 1.1 nor 1.2."""

import math
import re
import struct
from decimal import Decimal
from typing import TypeAlias

Scalar: TypeAlias = str | int | float | bool | None


def _spellings(value: Scalar, *words: str) -> dict[str, Scalar]:
    return {form: value for word in words for form in (word, word.title(), word.upper())}


_WORDS = {
    **_spellings(True, "y", "yes", "true", "on"),
    **_spellings(False, "n", "no", "false", "off"),
    **_spellings(None, "", "~", "null"),
    **_spellings(math.inf, ".inf", "+.inf"),
    **_spellings(-math.inf, "-.inf"),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
_INTEGER = re.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]+)|0|[1-9][0-9]{0,19})"
)
_SIGN_INSIDE = re.compile(r"0b[-+][01]+")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_FRACTION = re.compile(r"\.[0-9]+(?:_[0-9]+)*(?:[eE][-+]?[0-9]+(?:_[0-9]+)*)?")


def resolve(text: str) -> Scalar:
    """The value of an unquoted scalar. Dates and `1:30` stay strings."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if text[0] == "." and not _FRACTION.fullmatch(text):
        return text
    digits = text.replace("_", "")
    if _SIGN_INSIDE.fullmatch(digits):
        digits = f"{digits[2]}0b{digits[3:]}"
    if match := _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= whole < 2 ** (63 if digits[0] == "+" else 64):
            return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text


def json_number(number: int | float) -> int | float:
    """A finite number as Kubernetes holds it: an integer if it is whole and fits 64 bits."""
    whole = number
    if isinstance(number, float):
        if not number.is_integer():
            return number
        whole = int(Decimal(repr(number)))
    return whole if -(2**63) <= whole < 2**63 else float(number)


def json_key(key: str | int | float | bool) -> str:
    if isinstance(key, bool):
        return "true" if key else "false"
    return _float_key(key) if isinstance(key, float) else str(key)


def _float_key(number: float) -> str:
    """The fewest digits that identify the nearest 32-bit float."""
    if math.isnan(number):
        return ".nan"
    target = _single(number)
    if math.isinf(target):
        return ".inf" if number > 0 else "-.inf"
    forms = (f"{target:.{places}e}" for places in range(9))
    shortest = next(form for form in forms if _single(float(form)) == target)
    return f"{Decimal(shortest):f}" if -4 <= int(shortest.partition("e")[2]) < 6 else shortest


def _single(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)
