"""Records to the text of a module, laid out as ruff would.

A schema's text gets in by two doors only: as an identifier made by `words`, or through `_quoted`.
"""

import re
from collections.abc import Iterable, Iterator

from kubekin._codegen.records import Absent, Field, Keying, Record
from kubekin._codegen.translation import HANDWRITTEN
from kubekin._codegen.words import camel, field_name
from kubekin._model.kinds import ApiResource, plural_of

_WIDTH = 100
_BUILTIN = re.compile(r"\b(bool|bytes|dict|float|int|list|str)\b")

# Annotations are left out too: kubectl copies the values into one.
_SECRET_METHODS = """
    def __rich_repr__(self) -> list[tuple[str, Any]]:
        return [
            ("name", self.metadata.name),
            ("namespace", self.metadata.namespace),
            ("type", self.type),
            ("keys", sorted({*(self.data or ()), *(self.string_data or ())})),
        ]

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self.__rich_repr__())
        return f"<Secret {shown}>"
"""
# The limit is for `crd_for` alone: a newer server may raise it, and its objects must still decode.
_KEYED = """\
def _keyed(*keys: str, limit: int | None = None) -> msgspec.Meta:
    limits = {} if limit is None else {"maxItems": limit}
    return msgspec.Meta(extra_json_schema={"x-kubernetes-list-map-keys": list(keys), **limits})"""
_MICRO_TIME = """\
        if self.{0} is not None and not self.{0}.microsecond:
            time = self.{0}.replace(microsecond=1)
            msgspec.structs.force_setattr(self, "{0}", time)"""


def render(records: Iterable[Record], *, docstring: str, module: str = "") -> str:
    """A module's text. `module` names it if it is one of `kubekin.models`."""
    own = _in_dependency_order(records)
    uses = _first_uses(own)
    body = "\n\n\n".join(
        f"{record.name} = {record.same_as.name}"
        if record.same_as
        else _class(record, module, uses.get(record))
        for record in own
    )
    if any(field.keying for record in own for field in record.fields):
        body = f"{_KEYED}\n\n\n{body}"
    exported = [record.name for record in own]
    if module == "meta_v1":
        exported += HANDWRITTEN
    names = "".join(f'    "{name}",\n' for name in sorted(exported, key=_export_order))
    head = f'"""{docstring}"""\n\n{_imports(own, body, module)}\n\n__all__ = [\n{names}]\n'
    text = f"{head}\n\n{body}\n" if body else head
    return "".join(map(_excused_if_long, text.splitlines(keepends=True)))


def _in_dependency_order(records: Iterable[Record]) -> list[Record]:
    """A default factory must be defined before the class that names it."""
    unvisited = dict.fromkeys(sorted(records, key=lambda record: (not record.served, record.name)))
    ordered: list[Record] = []

    def visit(record: Record | None) -> None:
        if record is not None and record in unvisited:
            del unvisited[record]
            visit(record.same_as)
            for field in record.fields:
                visit(field.type.record)
            ordered.append(record)

    while unvisited:
        visit(next(iter(unvisited)))
    return ordered


def _first_uses(records: list[Record]) -> dict[Record, str]:
    """For each class that another holds, the field that does so nearest to a kind."""
    uses: dict[Record, str] = {}
    holders = [record for record in records if record.served]
    for holder in holders:  # it grows meanwhile
        for name, field in _by_python_name(holder.fields).items():
            held = field.type.record
            held = held and (held.same_as or held)
            if held is not None and held not in uses:
                uses[held] = f"{holder.name}.{name}"
                holders.append(held)
    return uses


def _export_order(name: str) -> tuple[bool, list[str]]:
    shouted = len(name) > 1 and name.isupper()
    return not shouted, [part.zfill(20) if part.isdigit() else part for part in _runs(name)]


def _runs(name: str) -> list[str]:
    return re.findall(r"\d+|\D", name)


def _imports(records: list[Record], body: str, module: str) -> str:
    code = re.sub(r'"[^"\n]*"', "", body)
    used = set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", code))
    standard = [
        line
        for line in ("import builtins", "from datetime import datetime")
        if line.split()[-1] in used
    ]
    if typing := [name for name in ("Annotated", "Any") if name in used]:
        standard.append(f"from typing import {', '.join(typing)}")
    third_party = ["import msgspec"] if "msgspec" in used else []
    ours = []
    if module:
        # The package's own surface may import these modules, so they do not import it.
        if "Resource" in used:
            ours.append("from kubekin._model.kinds import Resource, resource")
        if module == "meta_v1":
            names = "".join(f"    {name},\n" for name in HANDWRITTEN)
            ours.append(f"from kubekin._model.meta import (\n{names})")
        if "Struct" in used:
            ours.append("from kubekin._model.struct import Struct")
    else:
        names = "Resource, Struct, resource" if "Struct" in used else "Resource, resource"
        ours.append(f"from kubekin import {names}")
    others = {field.type.record for record in records for field in record.fields}
    if siblings := sorted({other.module for other in others if other} - {module}):
        ours.append(f"from kubekin.models import {', '.join(siblings)}")
    sections = [standard, third_party, ours] if module else [standard, third_party + ours]
    if body:
        sections.insert(0, ["from __future__ import annotations"])
    return "\n\n".join("\n".join(section) for section in sections if section)


def _class(record: Record, module: str, use: str | None) -> str:
    lines = []
    if record.served:
        lines += _call("", "@resource", _resource_arguments(record, record.served))
    base = "Resource" if record.served else "Struct"
    lines += _call("", f"class {record.name}", [base, "omit_defaults=True"], ":")
    if record.served:
        scope = "A namespaced" if record.served.namespaced else "A cluster-scoped"
        docstring = f"{scope} kind."
    elif not record.fields:
        docstring = "Has no fields: that it is there is what counts."
    else:
        docstring = f"As in `{use}`." if use and len(use) < 80 else "A part of other kinds."
    lines.append(f'    """{docstring}"""')
    lines += [""] * bool(record.fields)

    fields = _by_python_name(record.fields)
    for name, field in sorted(fields.items(), key=lambda f: f[1].absent is not Absent.REQUIRED):
        lines += _field(name, field, module, shadowed=fields)
    if micro_times := [name for name, field in fields.items() if field.micro_time]:
        lines += [
            "",
            "    def __post_init__(self) -> None:",
            "        # The server demands six decimals here, and a whole second is sent with none.",
            *map(_MICRO_TIME.format, micro_times),
        ]
    if record.served and record.served[:2] == ("v1", "Secret"):
        lines.append(_SECRET_METHODS.rstrip())
    return "\n".join(lines)


def _resource_arguments(record: Record, served: ApiResource) -> list[str]:
    arguments = [_quoted(served.api_version)]
    if served.kind != record.name:
        arguments.append(f"kind={_quoted(served.kind)}")
    if served.plural != plural_of(served.kind):
        arguments.append(f"plural={_quoted(served.plural)}")
    if not served.namespaced:
        arguments.append('scope="Cluster"')
    if not served.has_status and any(field.wire_name == "status" for field in record.fields):
        arguments.append("status_subresource=False")
    return arguments


def _by_python_name(fields: tuple[Field, ...]) -> dict[str, Field]:
    named: dict[str, Field] = {}
    # Of `fooBar` and `foo_bar`, the one in Kubernetes' own style gets the plain name.
    for field in sorted(fields, key=lambda f: camel(field_name(f.wire_name)) != f.wire_name):
        name = field_name(field.wire_name)
        while name in named or (name == "metadata" and field.wire_name != name):
            name += "_"
        named[name] = field
    return dict(sorted(named.items()))


def _field(name: str, field: Field, module: str, shadowed: Iterable[str]) -> Iterator[str]:
    record = field.type.record
    target = "" if record is None else record.name
    if record is not None and record.module != module:
        target = f"{record.module}.{target}"
    # After a field named `list`, that word in the class means the field.
    template = _BUILTIN.sub(
        lambda word: f"builtins.{word[0]}" if word[0] in shadowed else word[0], field.type.template
    )
    annotation = template.format(target)
    if field.keying:
        annotation = _keyed(annotation, field.keying)
    declaration = f"{name}: {annotation}"

    arguments = []
    renamed = name.endswith("_") or camel(name) != field.wire_name
    if field.absent is Absent.RECORD:
        arguments.append(f"default_factory={target}")
    elif renamed and field.absent is not Absent.REQUIRED:
        arguments.append(f"default={field.absent.value}")
    if renamed:
        arguments.append(f"name={_quoted(field.wire_name)}")

    if arguments:
        yield from _call("    ", f"{declaration} = msgspec.field", arguments)
    elif field.absent is Absent.REQUIRED:
        yield f"    {declaration}"
    else:
        yield f"    {declaration} = {field.absent.value}"


def _keyed(annotation: str, keying: Keying) -> str:
    arguments = [*map(_quoted, keying.keys)]
    if keying.limit is not None:
        arguments.append(f"limit={keying.limit}")
    bare = annotation.removesuffix(" | None")
    return f"Annotated[{bare}, _keyed({', '.join(arguments)})]{annotation.removeprefix(bare)}"


def _call(indent: str, head: str, arguments: list[str], tail: str = "") -> list[str]:
    line = f"{indent}{head}({', '.join(arguments)}){tail}"
    lines = [f"{indent}{head}(", *(f"{indent}    {a}," for a in arguments), f"{indent}){tail}"]
    return lines if len(line) > _WIDTH and max(map(len, lines)) <= _WIDTH else [line]


def _excused_if_long(line: str) -> str:
    if len(line) <= _WIDTH + 1:
        return line
    # A line of one word is not too long for ruff, and an excuse for it would be a finding.
    excuse = "  # fmt: skip  # noqa: E501" if " " in line.strip() else ""
    return f"{line.rstrip()}{excuse}\n"


def _quoted(text: str) -> str:
    return '"' + text.encode("unicode_escape").decode().replace('"', r"\x22") + '"'
