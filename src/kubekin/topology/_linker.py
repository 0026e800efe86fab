"""What a reference comes to, and the base of everything that follows references."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from kubekin.topology._fields import Malformed
from kubekin.topology._layout import Lookup, Member
from kubekin.topology._locator import Locator, locate
from kubekin.topology._stores import Store


class Edge(NamedTuple):
    parent: Locator
    child: Locator
    hostnames: frozenset[str] = frozenset()  # that a listener and a route share
    attachment: bool = False  # from a policy to its target


@dataclass(frozen=True, kw_only=True, slots=True)
class Unresolved:
    """A reference that makes no edge."""

    source: Locator
    """The object or section that holds the reference."""
    field: str
    """Where it is held, such as `spec.parentRefs[0]`."""
    reason: str
    """One word, fit for a condition, such as `NoMatchingParent`."""
    message: str
    """The same for people. Its wording may change."""


class Linker(ABC):
    """One sort of reference, from objects of the `holder` kind to those of the `named` kinds."""

    holder_is_child = True
    holder_is_section = False
    named_is_section: bool | None = None  # None: it may be either

    def __init__(self, holder: Member, named: Iterable[Member]) -> None:
        self.holder = holder
        self.named = frozenset(member.key for member in named)

        def references(obj: Any) -> list[str]:
            return [str(node.whole) for node in self.candidates(locate(holder.key, obj), obj)]

        self.lookup = Lookup(holder.model, references)

    @abstractmethod
    def candidates(self, holder: Locator, obj: Any) -> Iterable[Locator]:
        """Every object that `resolve` might link to, judged from this object alone."""

    @abstractmethod
    def resolve(self, store: Store, holder: Locator, obj: Any) -> Iterable[Edge | Unresolved]: ...

    def __repr__(self) -> str:
        return f"{type(self).__name__}[{self.holder.kind.kind}]"


def malformed(source: Locator, field: str, value: Malformed) -> Unresolved:
    return Unresolved(source=source, field=field, reason="Malformed", message=value.why)


def places(member: Member, namespace: str, name: str, section: str | None = None) -> list[Locator]:
    """Where a name without a namespace may point: beside its holder, or outside all namespaces."""
    namespaces = {True: [namespace], False: [""], None: [namespace, ""]}[member.namespaced]
    return [
        Locator(kind=member.key, namespace=each, name=name, section=section) for each in namespaces
    ]
