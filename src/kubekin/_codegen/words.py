"""Python names for the names in a schema. Whatever goes in, an ASCII identifier comes out."""

import keyword
import re

# An acronym keeps its plural and its version: externalIPs, nonResourceURLs, IPv6.
_WORD = re.compile(r"[A-Z]{2,}(?:s|v\d+)(?![a-z])|[A-Z]+\d*(?![a-z])|[A-Z]?[a-z0-9]+")
_MISREAD = {"openAPIV3": "openApiV3", "OAuth": "Oauth"}
_NOT_PLURAL = ("ss", "us", "is", "tls", "dns", "cors", "https", "series", "kubernetes", "alias")

# Names that a generated class body needs for itself, and one that linters refuse.
_TAKEN_IN_A_CLASS = frozenset({"builtins", "datetime", "l", "meta_v1", "msgspec", "self"})


def words(text: str) -> list[str]:
    for misread, mended in _MISREAD.items():
        text = text.replace(misread, mended)
    return _WORD.findall(text)


def field_name(wire_name: str) -> str:
    name = "_".join(words(wire_name)).lower()
    if not name[:1].isalpha():
        name = f"field_{name}"
    if keyword.iskeyword(name) or name in _TAKEN_IN_A_CLASS:
        name += "_"
    return name


def class_name(text: str) -> str:
    name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", text))
    return name if name[:1].isalpha() else f"Item{name}"


def camel(name: str) -> str:
    """The wire name that `Struct` gives a field by itself."""
    first, *rest = name.split("_")
    return first + "".join(part.title() for part in rest)


def singular(word: str) -> str:
    if word.lower().endswith(_NOT_PLURAL) or len(word) < 3:
        return word
    if word.endswith("ies"):
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "tches", "nches", "shes", "tatuses", "liases")):
        return word[:-2]
    return word.removesuffix("s")
