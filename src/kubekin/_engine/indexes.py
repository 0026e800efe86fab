"""An index kept up to date over one view."""

from collections.abc import Callable
from typing import Any, NamedTuple

from kubekin._cache.entry import Key
from kubekin._cache.view import View
from kubekin._engine.declarations import Index


class IndexState:
    """An object whose keys cannot be computed stays under its last ones, as `doubtful`.

    If it never had any, it might belong anywhere, and the whole index is `blind`.
    """

    def __init__(
        self, view: View, index: Index[Any], failed: Callable[[View, Key, Exception], None]
    ) -> None:
        self.view = view
        self.index = index
        self.members: dict[str, set[Key]] = {}
        self.doubtful: set[Key] = set()
        self.blind: set[Key] = set()
        self._keys: dict[Key, tuple[str, ...]] = {}
        self._failed = failed
        for key in view.entries:
            self.update(key)

    def update(self, key: Key) -> tuple[str, ...]:
        """Place one object again, and return the index keys that it had or has."""
        old = self._keys.get(key, ())
        new = self._compute(key) if key in self.view.entries else ()
        if new is None:
            (self.doubtful if old else self.blind).add(key)
            return old
        self.doubtful.discard(key)
        self.blind.discard(key)
        if new == old:
            return old
        for name in old:
            self.members[name].discard(key)
            if not self.members[name]:
                del self.members[name]
        for name in new:
            self.members.setdefault(name, set()).add(key)
        if new:
            self._keys[key] = new
        else:
            del self._keys[key]
        return tuple(dict.fromkeys(old + new))

    def _compute(self, key: Key) -> tuple[str, ...] | None:
        if key in self.view.misfits:
            return None
        try:
            result = self.index._function(self.view.objects[key])
            names = (result,) if isinstance(result, str) else tuple(dict.fromkeys(result or ()))
            for name in names:
                if not isinstance(name, str):
                    raise TypeError(
                        f"the index {self.index._name} gave a key of type "
                        f"{type(name).__name__}; keys must be strings"
                    )
        except Exception as error:
            self._failed(self.view, key, error)
            return None
        return names


class IndexRead(NamedTuple):
    state: IndexState
    key: str | None  # None stands for whether the index is blind
