"""`KIND/NAME`, as a person types it."""

from typing import NamedTuple

from kubekin._engine.engine import Engine
from kubekin._errors import KubekinError
from kubekin._inspection.accounts import Thing
from kubekin._model.kinds import Kind, info_of


class Name(NamedTuple):
    kinds: frozenset[tuple[str, str]]  # group and kind
    namespace: str | None
    name: str

    def matches(self, thing: Thing) -> bool:
        return (
            thing.name == self.name
            and (thing.group, thing.kind) in self.kinds
            and (self.namespace in (None, thing.namespace) or not thing.namespace)
        )


def split_name(text: str) -> tuple[str, str | None, str]:
    kind, _, rest = text.partition("/")
    parts = [rest] if kind.lower() == "key" else rest.split("/")  # a key may hold anything
    if not kind or not all(parts) or len(parts) > 2:
        raise KubekinError(f"{text!r} is not KIND/NAME or KIND/NAMESPACE/NAME, such as site/shop")
    return kind.lower(), parts[0] if len(parts) == 2 else None, parts[-1]


def parse_name(text: str, engine: Engine, namespace: str | None = None) -> Name:
    word, given, name = split_name(text)
    if word in ("key", "controller"):
        return Name(frozenset({("", word)}), None, name)
    kinds = engine.cache.kinds
    found = frozenset((kind.group, kind.kind) for kind in kinds if word in _words(engine, kind))
    if not found:
        known = ", ".join(sorted({kind.kind for kind in kinds}))
        raise KubekinError(f"{engine.operator} has nothing to do with {word!r}; it knows {known}")
    return Name(found, given or namespace, name)


def _words(engine: Engine, kind: Kind) -> set[str]:
    state = engine.cache.kinds[kind]
    words = {kind.kind.lower(), *([state.resource.plural] if state.resource else [])}
    for view in state.views.values():
        if not isinstance(view.model, Kind):
            words.update(info_of(view.model).short_names)
    return words | {f"{word}.{kind.group}" for word in words if kind.group}
