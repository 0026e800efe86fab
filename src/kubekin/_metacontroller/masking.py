"""The body of a hook call, as a log or an Event may quote it."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any

from kubekin._engine.redaction import MASK, redact
from kubekin._model.kinds import Json


def masked(body: bytes, secrets: Iterable[Json], credentials: Iterable[str]) -> str:
    text = body.decode(errors="replace")
    # JSON can spell a value in many ways, and `redact` knows this one.
    with contextlib.suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(text, object_hook=_without_private_urls))
    for value in sorted(filter(None, credentials), key=len, reverse=True):
        text = text.replace(json.dumps(value)[1:-1], MASK).replace(value, MASK)
    return redact(text, [each for secret in secrets for each in (secret, _copies_in(secret))])


def _without_private_urls(value: dict[str, Any]) -> dict[str, Any]:
    """A request holds the controller object, whose URLs may hold passwords and keys."""
    webhook = value.get("webhook")
    if isinstance(webhook, dict):
        for field in ("url", "path"):
            if isinstance(text := webhook.get(field), str) and ("@" in text or "?" in text):
                webhook[field] = MASK
    if value.get("kind") in ("CompositeController", "DecoratorController"):
        _annotations_of(value).update(dict.fromkeys(_last_applied(value), MASK))
    return value


def _copies_in(secret: Json) -> Json:
    """An apply annotation repeats a Secret's values, escaped once more, and maybe older ones."""
    return {"stringData": _last_applied(secret)}


def _last_applied(obj: Json) -> Json:
    found = _annotations_of(obj).items()
    return {key: text for key, text in found if key.endswith("/last-applied-configuration")}


def _annotations_of(obj: Json) -> Json:
    metadata = obj.get("metadata")
    annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
    return annotations if isinstance(annotations, dict) else {}
