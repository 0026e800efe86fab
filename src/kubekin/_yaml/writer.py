"""JSON values to YAML that kubectl, and other YAML readers, read back unchanged."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

from kubekin._yaml.scalars import resolve

# Readers disagree on these line breaks, unless they are escaped.
_ODD_BREAK = re.compile(r"[\r\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _string(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    if _ODD_BREAK.search(text) or not isinstance(resolve(text), str):
        style = '"'
    elif "\n" in text:
        style = "|"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _string)


def dump_documents(documents: Iterable[Any]) -> str:
    """The documents, separated by `---`, with keys in their given order and no anchors."""
    return "---\n".join(
        yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
        for document in documents
    )
