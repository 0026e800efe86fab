"""What the decorators of effects and load handlers return."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from kubekin._effects.context import EffectContext
from kubekin._effects.lifespan import Lifespan
from kubekin._effects.loading import LoadContext
from kubekin._errors import KubekinError
from kubekin._operator.specs import check_signature

if TYPE_CHECKING:
    from kubekin._operator.operator import Operator

T = TypeVar("T")
EffectFunction: TypeAlias = Callable[[T, EffectContext], Awaitable[None] | None]
LoadFunction: TypeAlias = Callable[[T, LoadContext], Awaitable[None] | None]
_UnloadFunction: TypeAlias = Callable[[T, Lifespan], Awaitable[None] | None]


class Effect(Generic[T]):
    """A function for the outside world. Make one with `@operator.effect`."""

    def __init__(self, operator: "Operator", name: str, function: EffectFunction[T]) -> None:
        self._operator = operator
        self._name = name
        self._function = function
        self.__doc__ = function.__doc__

    def __call__(self, subject: T, ctx: EffectContext) -> Any:
        return self._function(subject, ctx)

    def cleanup(self, function: EffectFunction[T]) -> EffectFunction[T]:
        """Run this when a subject is deleted. A finalizer holds the subject until it succeeds."""
        spec = self._operator._specs[self._name]
        assert spec.effect is not None and spec.subject is not None
        if spec.effect.cleanup is not None:
            raise KubekinError(f"the effect {self._name!r} already has a cleanup")
        if spec.subject.fields:
            raise KubekinError(
                f"the effect {self._name!r} has a cleanup, so its Watch cannot select by fields: "
                "an object that stopped matching would keep its finalizer for ever"
            )
        check_signature(function, self._name, "subject, ctx")
        options = dataclasses.replace(spec.effect, cleanup=function)
        self._operator._specs[self._name] = dataclasses.replace(spec, effect=options)
        return function

    def wake(self, name: str, *, namespace: str = "") -> None:
        """Run the effect again for one subject. Any thread may call it; no subject is no error."""
        for wake in list(self._operator._wakers):
            wake(self._name, (namespace, name))


class Load(Generic[T]):
    """A function that every replica runs. Make one with `@operator.load`."""

    def __init__(self, operator: "Operator", name: str, function: LoadFunction[T]) -> None:
        self._operator = operator
        self._name = name
        self._function = function
        self.__doc__ = function.__doc__

    def __call__(self, subject: T, ctx: LoadContext) -> Any:
        return self._function(subject, ctx)

    def unload(self, function: _UnloadFunction[T]) -> _UnloadFunction[T]:
        """Run `function(obj, app)` once when an object is gone or terminating. Nothing waits."""
        spec = self._operator._specs[self._name]
        assert spec.load is not None
        if spec.load.unload is not None:
            raise KubekinError(f"the load handler {self._name!r} already has an unload")
        check_signature(function, self._name, "subject, app")
        options = dataclasses.replace(spec.load, unload=function)
        self._operator._specs[self._name] = dataclasses.replace(spec, load=options)
        return function
