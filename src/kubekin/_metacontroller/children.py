"""Makes the children that bear an owner reference match the hook's answer."""

import logging
from collections.abc import Awaitable, Mapping

from kubekin._engine.declaring import Evaluation
from kubekin._engine.reports import Cause, Ref
from kubekin._errors import KubekinError
from kubekin._metacontroller.appliers import Applier
from kubekin._metacontroller.definition import CHILD_NAMESPACES, ChildKind
from kubekin._metacontroller.deletions import Deletions
from kubekin._metacontroller.desired import Desired
from kubekin._metacontroller.objects import Seen, controller_uid
from kubekin._metacontroller.ownership import Ownership
from kubekin._metacontroller.store import Outrun
from kubekin._model.kinds import Kind

log = logging.getLogger("kubekin")


class Children:
    def __init__(
        self,
        run: Evaluation,
        deletions: Deletions,
        ownership: Ownership,
        applier: Applier,
        kinds: Mapping[Kind, ChildKind],
    ) -> None:
        self._run = run
        self._deletions = deletions
        self._ownership = ownership
        self._applier = applier
        self._kinds = kinds

    async def reconcile(
        self, observed: Mapping[Ref, Seen], desired: Mapping[Ref, Desired]
    ) -> list[str]:
        """Returns what failed. One failure stops nothing else."""
        # An object is the same in each version of its kind: it must not go because of that.
        wanted = {_unversioned(ref) for ref in desired}
        failures = []
        for ref in (*(ref for ref in observed if _unversioned(ref) not in wanted), *desired):
            live = observed.get(ref)
            if self._run.subject.removed or (live is not None and live.terminating):
                continue
            work: Awaitable[bool]
            if live is None:
                verb, work = "create", self._create(ref, desired[ref])
            elif ref not in desired:
                verb, work = "delete", self._deletions.delete(live)
            elif self._kinds[ref.kind].method == "OnDelete":
                continue
            elif self._kinds[ref.kind].in_place:
                verb, work = "update", self._applier.update(live, desired[ref].document)
            else:
                verb, work = "delete", self._make_way(live, desired[ref])
            try:
                if await work:
                    self._log(logging.INFO, f"{verb}d {ref}")
            except Outrun:
                self._run.subject.invalidate(Cause(ref))
            except KubekinError as error:
                failures.append(
                    f"cannot {'update' if live and ref in desired else verb} {ref}: {error}"
                )
        return failures

    async def _create(self, ref: Ref, child: Desired) -> bool:
        run, parent = self._run, self._ownership.parent
        if parent.meta.namespace not in ("", ref.namespace):
            # Its name is not read, or each time that the collector took it would cause a sync.
            run.controller.say_once(
                f"a {ref.kind.kind} outside its parent's namespace is never observed, and its "
                f"owner reference does not work: annotate the controller with {CHILD_NAMESPACES}"
            )
        elif ref.kind in self._kinds:
            # Reading the name also wakes the parent when a stranger gives it up.
            view, key = run.view(ref.kind), (ref.namespace, ref.name)
            if run.read(view, key) is not None:
                if controller_uid(view.entries[key].meta) != parent.meta.uid:
                    run.controller.say_once(f"{ref} exists and is not {parent.ref}'s child")
                return False
        return await self._applier.create(child.resource, child.document)

    async def _make_way(self, live: Seen, child: Desired) -> bool:
        differs = await self._applier.differs(live, child.document)
        if differs is None:
            self._log(logging.WARNING, f"{live.ref} is left alone: the server refused a dry run")
        return bool(differs) and await self._deletions.delete(live)

    def _log(self, level: int, message: str) -> None:
        where = {"controller": self._run.controller.name, "subject": str(self._run.subject)}
        log.log(level, "%s", message, extra=where)


def _unversioned(ref: Ref) -> tuple[str, str, str, str]:
    return ref.kind.group, ref.kind.kind, ref.namespace, ref.name
