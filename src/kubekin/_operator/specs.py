"""From the arguments of a decorator to a checked `ControllerSpec`."""

import inspect
import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeAlias

from kubekin._cache.entry import Keep
from kubekin._engine.declarations import ControllerSpec, Declared, Watch, declared
from kubekin._errors import KubekinError
from kubekin._model.kinds import Model

Kinds: TypeAlias = Sequence[Model | Watch[Any]]
OPERATOR_NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?")
_CONTROLLER_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?")


def subject_of(subject: Any) -> Declared:
    if inspect.isfunction(subject):
        raise KubekinError("the decorator needs parentheses, as in @operator.controller(Site)")
    return declared(subject)


def spec_of(
    function: Callable[..., Any],
    name: str | None,
    subject: Declared | None,
    reads: Kinds,
    owns: Kinds,
    status: Kinds,
    dynamic: bool,
    operation: str | None,
) -> ControllerSpec:
    name = getattr(function, "__name__", "").strip("_") if name is None else name
    if not _CONTROLLER_NAME.fullmatch(name):
        raise KubekinError(
            f"{name!r} cannot name a controller: give name=... of letters, digits and dashes"
        )
    check_signature(function, name, "ctx" if subject is None else "subject, ctx")
    spec = ControllerSpec(
        name=name,
        function=function,
        subject=subject,
        reads=_declarations(reads, "reads"),
        owns=_declarations(owns, "owns"),
        status=_declarations(status, "status"),
        dynamic=Keep.NOTHING if dynamic else None,
        operation=operation_named(operation),
    )
    for item in spec.owns:
        if item.labels.requirements or item.fields:
            raise KubekinError(
                f"owns=[Watch({item.kind.kind})] takes no labels or fields: "
                "only this controller's children are watched anyway"
            )
    return spec


def operation_named(name: str | None) -> str | None:
    if name is not None and not (isinstance(name, str) and OPERATOR_NAME.fullmatch(name)):
        raise KubekinError(
            f"{name!r} cannot name an operation: use lower-case letters, digits and dashes"
        )
    return name


def _declarations(kinds: Kinds, role: str) -> tuple[Declared, ...]:
    if not isinstance(kinds, list | tuple | set | frozenset):
        raise KubekinError(f"{role} takes a list, as in {role}=[ConfigMap]")
    items = tuple(declared(kind) for kind in kinds)
    seen = set()
    for item in items:
        if role != "reads" and item.kind in seen:
            raise KubekinError(f"{item.kind} is in {role}=[...] twice: name it once")
        if role != "status" and item.entries:
            raise KubekinError(f"Watch(entries=...) belongs in status=[...], not in {role}")
        seen.add(item.kind)
    return items


def check_signature(function: Callable[..., Any], name: str, parameters: str) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise KubekinError(f"the function of {name!r} must not yield: its body would never run")
    try:
        inspect.signature(function).bind(*parameters.split(", "))
    except TypeError:
        raise KubekinError(f"the function of {name!r} must take ({parameters})") from None


def seconds_of(value: float | timedelta | None, option: str) -> float | None:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if seconds is not None and not seconds > 0:
        raise KubekinError(f"{option} must be more than 0 seconds, not {value!r}")
    return seconds
