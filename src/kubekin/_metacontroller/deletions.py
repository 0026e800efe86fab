"""The last checks before a child is deleted.

Guarantees
- The parent is still what the hook was shown.
- No other composite selects that parent and declares that kind of child.
"""

from collections.abc import Iterable

from kubekin._engine.declaring import Evaluation
from kubekin._errors import KubekinError
from kubekin._metacontroller import merge
from kubekin._metacontroller.models import CompositeController, Rule
from kubekin._metacontroller.objects import Seen
from kubekin._metacontroller.ownership import Ownership
from kubekin._metacontroller.store import Outrun, Store
from kubekin._model.kinds import Json
from kubekin._model.selectors import require_valid, selector_of


class Deletions:
    """`parent` is the version that the answer holds for, and `others` the other composites."""

    def __init__(
        self,
        run: Evaluation,
        store: Store,
        ownership: Ownership,
        parent: Seen,
        others: Iterable[CompositeController],
    ) -> None:
        self._run = run
        self._store = store
        self._ownership = ownership
        self._parent = parent
        self._others = others
        self._asked = False

    async def delete(self, child: Seen) -> bool:
        self._refuse_if_shared(child)
        if not self._asked:  # the parent's watch may be behind
            await self._store.get(self._parent)
            self._asked = True
        if self._run.subject.removed:  # the garbage collector decides
            return False
        self._refuse_if_outdated()
        return await self._store.delete(child, self._ownership.holds)

    def _refuse_if_shared(self, child: Seen) -> None:
        """Ownership does not say which composite made a child, so each would delete the other's."""
        for other in self._others:
            declares = any(_names(rule, child) for rule in other.spec.child_resources or ())
            if declares and _selects(other, self._parent):
                raise KubekinError(
                    f"the CompositeController {other.metadata.name!r} has the same parent and may "
                    "want this child: give the two different parents, or delete one"
                )

    def _refuse_if_outdated(self) -> None:
        parent, view = self._parent, self._run.controller.subject_view
        assert view is not None
        latest = Seen(parent.resource, view.entries[parent.meta.namespace, parent.meta.name])
        if latest.version != parent.version and not (
            latest.terminating == parent.terminating
            and merge.equal(_intent(latest), _intent(parent))
        ):
            raise Outrun(parent, latest)
        self._parent = latest


def _intent(parent: Seen) -> Json:
    """What its users ask for. A status may change all the time, and must not hold deletes up."""
    return merge.with_metadata(merge.stripped(parent.document), finalizers=None)


def _names(rule: Rule, seen: Seen) -> bool:
    group = rule.api_version.rpartition("/")[0]
    return (group, rule.resource) == (seen.ref.kind.group, seen.resource.plural)


def _selects(controller: CompositeController, parent: Seen) -> bool:
    rule = controller.spec.parent_resource
    try:
        selector = require_valid(selector_of(rule.label_selector))
    except KubekinError:  # it cannot start
        return False
    return _names(rule, parent) and selector.matches(parent.meta.labels)
