"""Keeps the values of Secrets out of text that people will see."""

import base64
import binascii
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kubekin._model.wire import to_wire

MASK = "[secret]"
_SHORTEST = 4  # masking anything shorter would garble the text and hide nothing


def redact(text: str, secrets: Iterable[Any]) -> str:
    """Mask each value of these Secrets (models or dicts), in the forms that errors quote."""
    return redactor(secrets)(text)


def redactor(secrets: Iterable[Any]) -> Callable[[str], str]:
    """The same, for many texts."""
    forms = {form for secret in secrets for form in _forms(secret) if len(form) >= _SHORTEST}
    longest_first = sorted(forms, key=len, reverse=True)

    def masked(text: str) -> str:
        for form in longest_first:
            text = text.replace(form, MASK)
        return text

    return masked


def redact_conditions(value: Any, secrets: Iterable[Any]) -> None:
    """Mask, in place, the text of every condition in a status."""
    if isinstance(value, list):
        for item in value:
            redact_conditions(item, secrets)
    elif isinstance(value, dict):
        if "type" in value and isinstance(value.get("message"), str):
            value["message"] = redact(value["message"], secrets)
        for item in value.values():
            redact_conditions(item, secrets)


def _forms(secret: Any) -> Iterator[str]:
    wire = to_wire(secret)
    for field in ("data", "stringData"):
        values = wire.get(field)
        for value in values.values() if isinstance(values, dict) else ():
            yield str(value)
            data = str(value).encode(errors="replace")
            if field == "data":
                try:
                    data = base64.b64decode(data, validate=True)
                except binascii.Error:
                    continue
            plain = data.decode(errors="replace")
            yield from (plain, plain.strip(), repr(data)[2:-1], json.dumps(plain)[1:-1])
            yield from (line.strip() for line in plain.splitlines() if len(line) >= 16)
