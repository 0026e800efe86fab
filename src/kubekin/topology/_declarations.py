"""What an author adds to a topology: links, sections and kinds of policy."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar, overload

from kubekin import Watch
from kubekin._engine.declarations import declared
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind, Model, R
from kubekin.topology._locator import Locator

T = TypeVar("T")

Strategy: TypeAlias = Callable[[Json, Json], Json]
_Parents: TypeAlias = Callable[[T], Iterable[Locator | str | None] | Locator | str | None]
_Validator: TypeAlias = Callable[[T], str | None]


class Link:
    """Edges from objects of one kind, or their sections, to objects of another.

    `parents(child)` gives one parent, several or None: locators, or bare names for objects in the
    child's namespace or in none. It must depend on the child alone. Without it, the child's owner
    references and kubekin's own marks name its parents.
    """

    @overload
    def __init__(
        self, parent: Model, child: type[R], *, parents: _Parents[R] | None = None
    ) -> None: ...
    @overload
    def __init__(
        self, parent: Model, child: Kind, *, parents: _Parents[Json] | None = None
    ) -> None: ...
    def __init__(
        self, parent: Model, child: Model, *, parents: _Parents[Any] | None = None
    ) -> None:
        self._parent = parent
        self._child = child
        self._parents = parents


class Sections:
    """Named parts of a kind's objects, each a node beneath its object.

    `parts(obj)` maps each section's name to its value. `label` is their kind in an export.
    """

    @overload
    def __init__(
        self, kind: type[R], parts: Callable[[R], Mapping[str, Any]], *, label: str = "Section"
    ) -> None: ...
    @overload
    def __init__(
        self, kind: Kind, parts: Callable[[Json], Mapping[str, Any]], *, label: str = "Section"
    ) -> None: ...
    def __init__(
        self, kind: Model, parts: Callable[[Any], Mapping[str, Any]], *, label: str = "Section"
    ) -> None:
        self._model = kind
        self._parts = parts
        self._label = label


class PolicyKind:
    """A kind of policy, with options.

    - `direct`: its policies are never combined, and the oldest on a target wins.
    - `rules`: the field that holds the named rules, if they do not stand beside `strategy`.
    - `validate(policy)`: why the policy is `Invalid`, or None.
    - `strategies`: more values of `strategy`, each `function(winner, loser)` from two maps of
      rules to one.
    - `controller_name`: ours in `status.ancestors`. With it, that list's limit is respected.
    """

    @overload
    def __init__(
        self,
        kind: type[R] | Watch[R],
        *,
        direct: bool = False,
        rules: str | None = None,
        validate: _Validator[R] | None = None,
        strategies: Mapping[str, Strategy] | None = None,
        controller_name: str | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        kind: Kind | Watch[Json],
        *,
        direct: bool = False,
        rules: str | None = None,
        validate: _Validator[Json] | None = None,
        strategies: Mapping[str, Strategy] | None = None,
        controller_name: str | None = None,
    ) -> None: ...
    def __init__(
        self,
        kind: Model | Watch[Any],
        *,
        direct: bool = False,
        rules: str | None = None,
        validate: _Validator[Any] | None = None,
        strategies: Mapping[str, Strategy] | None = None,
        controller_name: str | None = None,
    ) -> None:
        name = declared(kind).kind.kind
        if direct and strategies:
            raise KubekinError(f"{name} is direct, so nothing is combined: drop strategies=...")
        self._watch = kind
        self._direct = direct
        self._rules = rules
        self._validate = validate
        self._strategies = dict(strategies or {})
        self._controller_name = controller_name
