"""Files to JSON values. No message quotes the file, which may hold credentials."""

import base64
import codecs
import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from kubekin._errors import KubekinError
from kubekin._yaml.scalars import Scalar, json_key, json_number, resolve

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 128
# What a file's aliases may add in all. A value weighs 1, and 1 more for each 32 characters.
MAX_ALIASED = 500_000

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES: dict[str, tuple[type, ...]] = {
    _TAG + "null": (type(None),),
    _TAG + "bool": (bool,),
    _TAG + "int": (int,),
    _TAG + "float": (int, float),
}
_SEPARATOR = re.compile(r"^---[ \t]*(?:#.*)?\n", re.MULTILINE)
_BLANK = re.compile(r"[ \t\r\n\ufeff]*")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep; flatten it"
_NOT_FINITE = "JSON has no infinity or NaN; quote the value if it is text"


class _Fault(Exception):
    def __init__(self, line: int, cause: str) -> None:
        self.line = line  # counted from 0, inside one part of the file
        self.cause = cause


class _Anchor(NamedTuple):
    value: Any
    weight: int
    height: int


def load_documents(data: bytes, source: str) -> list[Any]:
    """The file's documents, without the empty ones. `source` names the file in errors."""
    text = _decode(data, source)
    documents: list[Any] = []
    builder = _Builder()
    first_line = 1
    # kubectl also cuts at separators first, so each part may be JSON or YAML.
    for part in _SEPARATOR.split(text):
        try:
            documents.extend(_part(part.removeprefix("\ufeff"), builder))
        except _Fault as fault:
            raise KubekinError(f"{source}, line {first_line + fault.line}: {fault.cause}") from None
        first_line += part.count("\n") + 1
    return [document for document in documents if document is not None]


def _decode(data: bytes, source: str) -> str:
    if len(data) > MAX_BYTES:
        raise KubekinError(f"{source} is larger than {MAX_BYTES >> 20} MiB; split it")
    encoding = "utf-8"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        text = data.decode(encoding).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding).count("\n") + 1
        raise KubekinError(
            f"{source}, line {line}: not valid {encoding.upper()}; save the file as UTF-8"
        ) from None
    # kubectl ends the last line too, which shows in a block scalar.
    return text if text.endswith("\n") else text + "\n"


def _part(text: str, builder: "_Builder") -> list[Any]:
    if not text.startswith("{", _skip_blank(text, 0)):
        return builder.documents(text)
    try:
        return list(_json_documents(text))
    except json.JSONDecodeError as error:
        line = text.count("\n", 0, min(error.pos, len(text.rstrip())))
        json_fault = _Fault(line, f"not valid JSON: {error.msg.lower().removesuffix(' at')}")
    try:
        return builder.documents(text)
    except _Fault as yaml_fault:
        # The reading that got further is the one that the author meant.
        meant_json = json_fault.line >= yaml_fault.line and re.match(r'\s*\{\s*"', text)
        raise (json_fault if meant_json else yaml_fault) from None


def _skip_blank(text: str, position: int) -> int:
    blank = _BLANK.match(text, position)
    return blank.end() if blank else position


def _json_documents(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(
        parse_constant=str, parse_int=lambda digits: (int if len(digits) < 21 else float)(digits)
    )
    end = 0
    while (start := _skip_blank(text, end)) < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
            yield _checked_json(value, 1)
        except RecursionError:
            raise _Fault(text.count("\n", 0, start), _TOO_DEEP) from None
        except OverflowError:
            raise _Fault(text.count("\n", 0, start), _NOT_FINITE) from None


def _checked_json(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(value, list):
            return [_checked_json(item, depth + 1) for item in value]
        return {_checked_json(k, depth): _checked_json(v, depth + 1) for k, v in value.items()}
    if type(value) in (int, float):
        if not math.isfinite(value):
            raise OverflowError
        return json_number(value)
    return value


class _Builder:
    """Builds values straight from parser events, so that a limit stops the parser early."""

    def __init__(self) -> None:
        self._parser: Any = None
        self._anchors: dict[str, _Anchor] = {}
        self._weight = 0
        self._aliased = 0
        self._deepest = 0

    def documents(self, text: str) -> list[Any]:
        if found := _UNPRINTABLE.search(text):
            raise _Fault(
                text.count("\n", 0, found.start()),
                "holds a control character; remove it, or save the file as UTF-8",
            )
        self._parser = _PARSER(text)
        documents = []
        try:
            while (event := self._parser.get_event()) is not None:
                if isinstance(event, yaml.DocumentStartEvent):
                    self._anchors = {}
                    documents.append(self._value(self._parser.get_event(), 1))
        except yaml.MarkedYAMLError as error:
            raise _syntax_fault(error, text) from None
        return documents

    def _value(self, event: Any, depth: int) -> Any:
        value = self._node(event, depth)
        if type(value) not in (int, float):
            return value
        if not math.isfinite(value):
            raise _Fault(event.start_mark.line, _NOT_FINITE)
        return json_number(value)

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        weight_before, deepest_outside = self._weight, self._deepest
        self._weight += 1
        self._deepest = depth - 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self._weight += len(event.value) // 32
            value = _scalar(event)
        elif depth > MAX_DEPTH:
            raise _Fault(event.start_mark.line, _TOO_DEEP)
        else:
            self._deepest = depth
            self._anchors.pop(event.anchor, None)
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            value = self._mapping(depth) if is_mapping else self._sequence(depth)
        if event.anchor is not None:
            weight, height = self._weight - weight_before, self._deepest - depth
            self._anchors[event.anchor] = _Anchor(value, weight, height)
        self._deepest = max(self._deepest, deepest_outside)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        line = event.start_mark.line
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            raise _Fault(line, "an alias has no finished anchor; quote text that starts with '*'")
        self._weight += anchor.weight
        self._aliased += anchor.weight
        self._deepest = max(self._deepest, depth + anchor.height)
        if self._aliased > MAX_ALIASED:
            raise _Fault(line, f"aliases expand to more than {MAX_ALIASED:,} values; use fewer")
        if self._deepest > MAX_DEPTH:
            raise _Fault(line, _TOO_DEEP)
        return _copy(anchor.value)

    def _sequence(self, depth: int) -> list[Any]:
        items = []
        while not isinstance(event := self._parser.get_event(), yaml.SequenceEndEvent):
            items.append(self._value(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(event := self._parser.get_event(), yaml.MappingEndEvent):
            line = event.start_mark.line
            key = self._node(event, depth + 1)
            value = self._value(self._parser.get_event(), depth + 1)
            if key == "<<" and _merges(event):
                # As in kubectl, a merge also overrides the keys written before it.
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise _Fault(line, "'<<' needs a mapping or a list of mappings")
                    mapping.update(merged)
            elif key is None or isinstance(key, dict | list):
                raise _Fault(line, "a key is null, a list or a mapping; quote it if it is text")
            else:
                mapping[json_key(key)] = value
        return mapping


def _merges(key: Any) -> bool:
    return isinstance(key, yaml.ScalarEvent) and (key.implicit[0] or key.tag == _TAG + "merge")


def _scalar(event: Any) -> Scalar:
    text: str = event.value
    if event.tag is None:
        return text if event.style else resolve(text)
    if event.tag == _TAG + "binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="replace")
        except ValueError:
            raise _Fault(event.start_mark.line, "a !!binary value is not base64") from None
    if event.tag not in _TAGGED_TYPES:
        return text
    value = resolve(text)
    if type(value) not in _TAGGED_TYPES[event.tag]:
        raise _Fault(event.start_mark.line, f"the value is not a !!{event.tag.removeprefix(_TAG)}")
    return value


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


def _syntax_fault(error: yaml.MarkedYAMLError, text: str) -> _Fault:
    line = error.problem_mark.line if error.problem_mark else 0
    problem = error.problem or "cannot be parsed"
    if "nesting depth" in problem:  # libyaml scans ahead, and may meet its own limit first
        return _Fault(line, _TOO_DEEP)
    if _PARSER is yaml.BaseLoader:
        # Unlike libyaml, the Python parser quotes what it found.
        problem = re.sub(r""",? (but )?(found|got) .*| ['"].*['"]""", "", problem)
    lines = text.split("\n")
    if error.context_mark and (line >= len(lines) - 1 or "simple key" in (error.context or "")):
        line = error.context_mark.line  # where the unfinished thing began
    line = min(line, len(lines) - 2)
    tabbed = re.match(r" *\t", lines[line])
    mend = "indent with spaces, not tabs" if tabbed else "check the indentation and quotes"
    return _Fault(line, f"not valid YAML: {problem}; {mend}")
