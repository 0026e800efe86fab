"""The documents in the files, folders and standard input that `-f` names."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from kubekin._errors import KubekinError
from kubekin._yaml.reader import MAX_BYTES, load_documents

SUFFIXES = (".json", ".yaml", ".yml")


def read_documents(paths: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Each document with the name of its file. A folder is read with its subfolders."""
    for path in paths:
        try:
            for name, data in _contents(path):
                for document in load_documents(data, name):
                    yield name, document
        except OSError as error:
            raise KubekinError(
                f"cannot read {error.filename or path}: {error.strerror}; check the path after -f"
            ) from None


def _contents(path: str) -> Iterator[tuple[str, bytes]]:
    # One byte past the limit is enough for the reader to refuse the file.
    if path == "-":
        yield "standard input", sys.stdin.buffer.read(MAX_BYTES + 1)
        return
    top = Path(path)
    for file in sorted(_manifests_in(top)) if top.is_dir() else [top]:
        with file.open("rb") as stream:
            yield str(file), stream.read(MAX_BYTES + 1)


def _manifests_in(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            if not entry.is_symlink():
                yield from _manifests_in(entry)
        elif entry.suffix.lower() in SUFFIXES:
            yield entry
