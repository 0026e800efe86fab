"""Label and field selectors, in the forms that the API server accepts."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from kubekin._errors import KubekinError
from kubekin._model.meta import LabelSelector

Labels: TypeAlias = Mapping[str, str] | str | LabelSelector

_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
_KEY = rf"(?:{_WORD}/)?{_WORD}"
_TERM = re.compile(
    rf"""\s*(?:
        !\s*(?P<absent>{_KEY})
      | (?P<key>{_KEY})
        (?: \s*(?P<sign>==|=|!=)\s*(?P<value>{_WORD})?
          | \s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\) )?
    )\s*(?:,(?!\s*$)|$)""",
    re.VERBOSE,
)
_VALID_KEY = re.compile(_KEY)
_VALID_VALUE = re.compile(rf"(?:{_WORD})?")


class Requirement(NamedTuple):
    key: str
    positive: bool
    values: tuple[str, ...] | None  # None tests presence alone

    def __str__(self) -> str:
        if self.values is None:
            return self.key if self.positive else f"!{self.key}"
        if len(self.values) == 1:
            return f"{self.key}{'=' if self.positive else '!='}{self.values[0]}"
        return f"{self.key} {'in' if self.positive else 'notin'} ({','.join(self.values)})"


class Selector(NamedTuple):
    """Requirements in a fixed order, so that equal selectors compare equal."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        for key, positive, values in self.requirements:
            found = key in labels if values is None else labels.get(key) in values
            if found != positive:
                return False
        return True

    @property
    def anchor(self) -> Requirement | None:
        """The requirement that narrows a search the most. Every match has its label."""
        positive = [each for each in self.requirements if each.positive]
        # Labels such as `app.kubernetes.io/name` are common to many objects; prefer the rest.
        return min(
            positive,
            key=lambda each: (each.values is None, each.key.startswith("app")),
            default=None,
        )

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


EVERYTHING = Selector()


def selector_of(labels: Labels | None) -> Selector:
    if labels is None:
        return EVERYTHING
    if isinstance(labels, str):
        return _parse(labels)
    if isinstance(labels, LabelSelector):
        pairs = labels.match_labels or {}
        tests = [(e.key, e.operator, e.values) for e in labels.match_expressions or ()]
    elif isinstance(labels, Mapping):
        pairs, tests = _split_mapping(labels)
    else:
        raise KubekinError(
            f"labels must be a dict, a selector string or a LabelSelector, not {labels!r}"
        )
    requirements = [Requirement(key, True, (value,)) for key, value in pairs.items()]
    requirements += [_expression(*test) for test in tests]
    return _ordered(requirements)


def _split_mapping(labels: Mapping[str, Any]) -> tuple[dict[str, str], list[Any]]:
    """Plain labels, or a LabelSelector as an untyped object holds it."""
    if all(isinstance(value, str) for value in labels.values()):
        return dict(labels), []
    if not labels.keys() <= {"matchLabels", "matchExpressions"}:
        raise KubekinError(f"label values must be strings: {dict(labels)!r}")
    expressions = labels.get("matchExpressions") or ()
    tests = [(e.get("key"), e.get("operator"), e.get("values")) for e in expressions]
    return labels.get("matchLabels") or {}, tests


def _expression(key: str, operator: str, values: list[str] | None) -> Requirement:
    if operator in ("In", "NotIn") and values:
        return Requirement(key, operator == "In", tuple(sorted(set(values))))
    if operator in ("Exists", "DoesNotExist") and not values:
        return Requirement(key, operator == "Exists", None)
    raise KubekinError(
        f"bad label test {key!r} {operator!r}: In and NotIn need values, "
        "Exists and DoesNotExist take none"
    )


def _ordered(requirements: list[Requirement]) -> Selector:
    return Selector(tuple(sorted(set(requirements), key=str)))


@lru_cache(maxsize=1024)
def _parse(text: str) -> Selector:
    requirements = []
    position = 0
    while text[position:].strip():
        term = _TERM.match(text, position)
        if term is None:
            raise KubekinError(
                f"{text!r} is not a label selector: write it as 'app=web,tier in (a,b),!old'"
            )
        position = term.end()
        if term["absent"]:
            requirements.append(Requirement(term["absent"], False, None))
        elif term["sign"]:
            value = term["value"] or ""
            requirements.append(Requirement(term["key"], term["sign"] != "!=", (value,)))
        elif term["word"]:
            values = tuple(sorted({value.strip() for value in term["values"].split(",")}))
            requirements.append(Requirement(term["key"], term["word"] == "in", values))
        else:
            requirements.append(Requirement(term["key"], True, None))
    return require_valid(_ordered(requirements))


def require_valid(selector: Selector) -> Selector:
    """Refuse text that would mean something else once the selector is sent to the server."""
    for key, _, values in selector.requirements:
        if not _VALID_KEY.fullmatch(key):
            raise KubekinError(f"{key!r} is not a valid label key")
        for value in values or ():
            if not _VALID_VALUE.fullmatch(value):
                raise KubekinError(f"{value!r} is not a valid value for the label {key}")
    return selector


class FieldTest(NamedTuple):
    path: tuple[str, ...]
    positive: bool
    value: str


@lru_cache(maxsize=256)
def field_tests(text: str) -> tuple[FieldTest, ...]:
    tests = []
    for term in re.findall(r"(?:\\.|[^,\\])+", text):
        parts = re.fullmatch(r"\s*([\w.-]+)\s*(==|=|!=)(.*)", term)
        if parts is None:
            raise KubekinError(f"{text!r} is not a field selector: write it as 'spec.nodeName=a'")
        value = re.sub(r"\\(.)", r"\1", parts[3])
        tests.append(FieldTest(tuple(parts[1].split(".")), parts[2] != "!=", value))
    return tuple(tests)


def fields_match(text: str, document: Mapping[str, Any]) -> bool:
    """True only when that is certain: a name may be an alias for another path."""
    for path, positive, wanted in field_tests(text):
        value: Any = document
        for name in path:
            value = value.get(name) if isinstance(value, Mapping) else None
        text_form = str(value).lower() if isinstance(value, bool) else str(value)
        if value is None or (text_form == wanted) != positive:
            return False
    return True


def refuse_wildcard(namespace: str | None) -> None:
    """Taken as a name it would list nothing; taken as all, a user's spec could widen a read."""
    if namespace == "*":
        raise KubekinError('"*" is not a namespace: leave namespace out to list in all of them')
