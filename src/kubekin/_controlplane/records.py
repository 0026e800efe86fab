"""What a test can learn of an operator's doings. Not tuples, so that they can gain fields."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    """An Event, as `Cluster.events` and `Simulation.events` give it. Do not construct one.

    `reason` and `message` are as recorded, and `warning` is false for the type `Normal`. `kind`,
    `namespace` and `name` are those of the object that it is about. `count` is how many repeats a
    cluster has folded into it; a simulation lists each apart.
    """

    reason: str
    message: str
    warning: bool
    kind: str
    namespace: str
    name: str
    count: int = 1


@dataclass(frozen=True, kw_only=True, slots=True)
class Write:
    """A mutating request, as `Cluster.writes` gives it. Do not construct one.

    `verb` is as in RBAC, so an apply is a `patch`, and `resource` is the plural. `subresource`,
    `namespace` and `name` are `""` where there is none. `code` is the HTTP status of the answer.
    """

    verb: str
    resource: str
    subresource: str
    namespace: str
    name: str
    code: int
