"""A topology's declaration, in the form that queries use."""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import kubekin
from kubekin._errors import KubekinError
from kubekin._model.kinds import Kind, Model, kind_of
from kubekin.topology._declarations import PolicyKind, Sections
from kubekin.topology._locator import kind_key

if TYPE_CHECKING:
    from kubekin.topology._linker import Linker


class Role(enum.Enum):
    TARGETABLE = enum.auto()
    POLICY = enum.auto()
    OBJECT = enum.auto()


@dataclass(slots=True, kw_only=True)
class Member:
    """A kind whose objects are nodes."""

    model: Model
    kind: Kind
    key: str
    role: Role
    namespaced: bool | None  # None where only discovery could tell
    sections: Sections | None = None
    policy: PolicyKind | None = None
    typed: bool = False  # an author's function is given its objects


class Lookup:
    """An index that both kinds of store can keep."""

    def __init__(self, model: Model, keys: Callable[[Any], Iterable[str]]) -> None:
        self.model = model
        self.keys = keys
        self.index: kubekin.Index[Any] = kubekin.index(model)(keys)


@dataclass(slots=True, eq=False, repr=False)
class Layout:
    members: dict[str, Member] = field(default_factory=dict)
    linkers: list["Linker"] = field(default_factory=list)
    # Read to decide edges, and nodes only if they are members too.
    namespaces: Model | None = None
    grants: tuple[Lookup, ...] = ()
    _keys: dict[Role, frozenset[str]] = field(default_factory=dict)

    def add(self, member: Member) -> None:
        if member.key in self.members:
            raise KubekinError(f"{member.kind.kind} is in the topology twice: name it once")
        self.members[member.key] = member
        self._keys[member.role] = self.keys(member.role) | {member.key}

    def member(self, model: Model) -> Member:
        kind = kind_of(model)
        found = self.members.get(kind_key(kind))
        if found is None:
            raise KubekinError(f"{kind.kind} is not in this topology: add it to Topology(...)")
        return found

    def policy_kind(self, model: Model) -> str:
        key = self.member(model).key
        self.options(key)
        return key

    def options(self, key: str) -> PolicyKind:
        member = self.members.get(key)
        if member is None or member.policy is None:
            shown = key if member is None else member.kind.kind
            raise KubekinError(f"{shown} is no policy here: add it to policies=[...]")
        return member.policy

    def referred_to(self, group: str, kind: str) -> Member | None:
        """The member that a reference names. Unlike a locator, a reference is case-sensitive."""
        found = self.members.get(f"{kind}.{group}".rstrip(".").lower())
        return found if found and (found.kind.group, found.kind.kind) == (group, kind) else None

    def keys(self, role: Role) -> frozenset[str]:
        return self._keys.get(role, frozenset())

    def __repr__(self) -> str:
        return "topology"
