"""Kubeconfig files, merged as kubectl merges them. No message quotes a value."""

import base64
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from kubekin._client.settings import Pem
from kubekin._errors import KubekinError
from kubekin._yaml import MAX_BYTES, load_documents

T = TypeVar("T", str, bool, list[Any], dict[str, Any])

_TYPE_NAMES = {str: "a string", bool: "true or false", list: "a list", dict: "a mapping"}


@dataclass(frozen=True, slots=True)
class Section:
    """A mapping inside a kubeconfig, which knows where it is for the sake of errors."""

    file: Path
    label: str
    values: dict[str, Any] = field(repr=False)

    def error(self, problem: str) -> KubekinError:
        return KubekinError(": ".join(filter(None, (str(self.file), self.label, problem))))

    def get(self, name: str, expected: type[T]) -> T:
        """The field's value; an empty one if it is absent."""
        value = self.values.get(name)
        if value is None:
            return expected()
        if not isinstance(value, expected):
            mend = "; put it in quotes" if expected is str and isinstance(value, int) else ""
            raise self.error(f"{name} must be {_TYPE_NAMES[expected]}{mend}")
        if isinstance(value, str) and "\0" in value:
            raise self.error(f"{name} holds a NUL character; remove it")
        return value

    def strings(self, name: str) -> list[str]:
        items = self.get(name, list)
        if not all(isinstance(item, str) for item in items):
            raise self.error(f"{name} must be a list of strings; put each in quotes")
        return items

    def section(self, name: str) -> "Section":
        return Section(self.file, f"{self.label} {name}".strip(), self.get(name, dict))

    def sections(self, name: str) -> list["Section"]:
        items = self.get(name, list)
        if not all(isinstance(item, dict) for item in items):
            raise self.error(f"{name} must be a list of mappings")
        return [Section(self.file, f"{self.label} {name}".strip(), item) for item in items]

    def path(self, name: str) -> Path | None:
        """A relative path starts at the file that holds it."""
        text = self.get(name, str)
        return Path(os.path.abspath(self.file.parent / text)) if text else None

    def pem(self, name: str) -> Pem | None:
        """The field `name`, a path, or its twin `name-data`."""
        path, data = self.path(name), self.get(f"{name}-data", str)
        if path and data:
            raise self.error(f"{name} and {name}-data are both set; remove one")
        if path and not (os.path.isfile(path) and os.access(path, os.R_OK)):
            # PEM or base64 pasted into the wrong field must not be shown.
            shown = f" {path}" if len(self.get(name, str)) < 160 else ""
            raise self.error(f"{name}{shown} is not a readable file; correct the path")
        try:
            return path or base64.b64decode("".join(data.split()), validate=True) or None
        except ValueError:
            raise self.error(f"{name}-data is not base64; encode the whole PEM file") from None


class Kubeconfig:
    """Several files as one: the first to name a thing, or to set current-context, wins."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.current_context = ""
        self.clusters: dict[str, Section] = {}
        self.users: dict[str, Section] = {}
        self.contexts: dict[str, Section] = {}
        for file in files:
            root = _read(file)
            self.current_context = self.current_context or root.get("current-context", str)
            self.clusters = _named(root, "cluster") | self.clusters
            self.users = _named(root, "user") | self.users
            self.contexts = _named(root, "context") | self.contexts


def _read(file: Path) -> Section:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise KubekinError(
            f"cannot read the kubeconfig {file}: {error.strerror}; check --kubeconfig or KUBECONFIG"
        ) from None
    document: Any = next(iter(load_documents(data, str(file))), {})
    if not isinstance(document, dict) or document.get("kind") not in (None, "", "Config"):
        raise KubekinError(f"{file} is not a kubeconfig; check --kubeconfig or KUBECONFIG")
    return Section(file, "", document)


def _named(root: Section, noun: str) -> dict[str, Section]:
    named = {}
    for entry in root.sections(f"{noun}s"):
        name = entry.get("name", str)
        if name in named:
            raise root.error(f"two {noun}s are named {name!r}; remove or rename one")
        named[name] = Section(root.file, f"{noun} {name!r}", entry.get(noun, dict))
    return named
