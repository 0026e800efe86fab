"""The classes to generate, between the schema and the source text."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from kubekin._model.kinds import ApiResource

Place = tuple[str, ...]
"""Where an inline schema stands: the name of the class at the top, then property names."""


class Type(NamedTuple):
    """An annotation. `{}` in the template stands for the record; no text of a schema is in it."""

    template: str
    record: Record | None = None

    def within(self, outer: str) -> Type:
        return Type(outer % self.template, self.record)

    def or_none(self) -> Type:
        if self.template == "Any" or self.template.endswith(" | None"):
            return self
        return self.within("%s | None")


class Absent(Enum):
    """What a field reads as when an object leaves it out."""

    REQUIRED = "required"
    NONE = "None"
    TEXT = '""'
    LIST = "[]"
    MAP = "{}"
    RECORD = "record"


class Keying(NamedTuple):
    """The fields that tell a list's entries apart, and how many entries it may have."""

    keys: tuple[str, ...]
    limit: int | None


class Field(NamedTuple):
    wire_name: str
    type: Type
    absent: Absent
    micro_time: bool = False
    keying: Keying | None = None


@dataclass(eq=False)
class Record:
    """A class. One without a name gets it from its places, once all of them are known."""

    name: str = ""
    fields: tuple[Field, ...] = ()
    module: str = ""
    served: ApiResource | None = None
    places: list[Place] = field(default_factory=list)
    # Another record of the same shape, for whose class this one is just a second name.
    same_as: Record | None = None
