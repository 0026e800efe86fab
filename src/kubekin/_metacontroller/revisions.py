"""A rollout's ControllerRevisions: the hook's answer for each, and their claims on children."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import msgspec

from kubekin._engine.declaring import Evaluation
from kubekin._engine.reports import Ref
from kubekin._errors import KubekinError
from kubekin._metacontroller import merge, rollout
from kubekin._metacontroller.answers import SyncAnswer
from kubekin._metacontroller.appliers import Applier
from kubekin._metacontroller.definition import Definition
from kubekin._metacontroller.desired import Desired
from kubekin._metacontroller.models import API_VERSION
from kubekin._metacontroller.objects import Seen, kind_served
from kubekin._metacontroller.ownership import Ownership
from kubekin._metacontroller.rollout import Claim, Standing
from kubekin._metacontroller.store import Store
from kubekin._model.kinds import ApiResource, Json
from kubekin._model.selectors import Selector, selector_of

REVISIONS = ApiResource(API_VERSION, "ControllerRevision", "controllerrevisions", True, True)
REVISION = kind_served(REVISIONS)


class Verdict(NamedTuple):
    answer: SyncAnswer
    children: dict[Ref, Desired]


class Rollout:
    """`plan` stores no claim; `save` must follow it before any child is touched."""

    def __init__(
        self, run: Evaluation, store: Store, definition: Definition, ownership: Ownership
    ) -> None:
        self._run = run
        self._store = store
        self._definition = definition
        self._parent = parent = ownership.parent
        group, plural = parent.ref.kind.group, parent.resource.plural
        marks = {"metacontroller.k8s.io/apiGroup": group, "metacontroller.k8s.io/resource": plural}
        self._labels = (ownership.labels or _template_labels(parent.document)) | marks
        selector = Selector((*ownership.selector.requirements, *selector_of(marks).requirements))
        self._ownership = replace(ownership, selector=selector)
        self._patch = rollout.overlaid({}, parent.document, definition.rolling_paths)
        self._name = rollout.revision_name(plural, group, parent.meta.uid, self._patch)
        self._claims: list[tuple[Seen | None, list[Claim]]] = []

    async def plan(
        self,
        ask: Callable[[Json], Awaitable[Verdict]],
        observed: Mapping[Ref, Seen],
        applier: Applier,
    ) -> Verdict:
        stored = (await self._ownership.claim(self._run, self._store, [REVISION])).values()
        matching = (r for r in stored if merge.equal(r.document.get("parentPatch"), self._patch))
        latest = next(matching, None)
        if latest is None and not self._ownership.selector.matches(self._labels):
            raise KubekinError(
                "a revision gets the parent's spec.template.metadata.labels, so for a rolling "
                "update these must match its spec.selector"
            )
        older = [each for each in stored if each is not latest]
        document, paths = self._parent.document, self._definition.rolling_paths
        verdict = await ask(document)
        earlier = [
            await ask(rollout.overlaid(document, each.document.get("parentPatch") or {}, paths))
            for each in older
        ]

        rolling = {_claim(ref): ref for ref in verdict.children if self._rolls(ref)}
        step = rollout.advance(
            latest.meta.name if latest else self._name,
            {
                claim: await self._standing(ref, observed.get(ref), verdict.children[ref], applier)
                for claim, ref in rolling.items()
            },
            _claims_of(latest),
            [_claims_of(each) for each in older],
        )
        # The latest wins a double claim, so a crash after its write loses nothing.
        self._claims = [(latest, step.latest), *zip(older, step.older, strict=True)]

        children, answers = dict(verdict.children), [verdict.answer]
        for each, claims in zip(earlier, step.older, strict=True):
            refs = [rolling[claim] for claim in claims]
            children |= {ref: each.children[ref] for ref in refs if ref in each.children}
            answers += [each.answer] if claims else []
        delays = [each.resync_after_seconds or 0 for each in answers]
        answer = msgspec.structs.replace(
            verdict.answer,
            status=rollout.with_condition(verdict.answer.status, step.condition),
            resync_after_seconds=min((delay for delay in delays if delay > 0), default=None),
            finalized=all(each.finalized for each in answers),
        )
        return Verdict(answer, children)

    async def save(self) -> None:
        for place, (revision, claims) in enumerate(self._claims):
            if revision is None:
                await self._create(claims)
            elif place and not claims:
                await self._store.delete(revision, self._ownership.holds)
            elif set(claims) != _claims_of(revision):
                await self._store.replace(
                    revision, revision.document | {"children": _listed(claims)}
                )

    async def _create(self, claims: list[Claim]) -> None:
        namespace = self._parent.meta.namespace
        document = {
            "apiVersion": REVISION.api_version,
            "kind": REVISION.kind,
            "metadata": {"name": self._name, "namespace": namespace, "labels": self._labels},
            "parentPatch": self._patch,
            "children": _listed(claims),
        }
        if not await self._store.create(REVISIONS, self._ownership.owned(document), apply=False):
            raise KubekinError(
                f"ControllerRevision {self._name} exists but is not this parent's: delete it"
            )

    def _rolls(self, ref: Ref) -> bool:
        declared = self._definition.children.get(ref.kind)
        return bool(declared and declared.rolls) and ref.namespace == self._parent.meta.namespace

    async def _standing(
        self, ref: Ref, live: Seen | None, child: Desired, applier: Applier
    ) -> Standing:
        declared = self._definition.children[ref.kind]
        try:
            current = live is not None and await applier.differs(live, child.document) is False
        except KubekinError as error:
            raise KubekinError(f"cannot compare {ref} with the hook's: {error}") from None
        return rollout.standing_of(
            _claim(ref),
            live.document if live else None,
            declared.checks,
            current=current,
            in_place=declared.in_place,
        )


def _claim(ref: Ref) -> Claim:
    return ref.kind.group, ref.kind.kind, ref.name


def _claims_of(revision: Seen | None) -> set[Claim]:
    groups = revision.document.get("children") or () if revision else ()
    return {(each["apiGroup"], each["kind"], name) for each in groups for name in each["names"]}


def _listed(claims: Iterable[Claim]) -> list[Json]:
    names: dict[tuple[str, str], list[str]] = {}
    for group, kind, name in claims:
        names.setdefault((group, kind), []).append(name)
    return [{"apiGroup": key[0], "kind": key[1], "names": each} for key, each in names.items()]


def _template_labels(parent: Json) -> dict[str, str]:
    value: object = parent
    for name in ("spec", "template", "metadata", "labels"):
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
