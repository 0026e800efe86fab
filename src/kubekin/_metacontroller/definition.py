"""A controller object with its rules resolved. Composite and Decorator differ only in values."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from kubekin._client.paths import group_path
from kubekin._engine.declarations import namespace_names
from kubekin._errors import ApiError, KindNotServedError, KubekinError
from kubekin._metacontroller.models import (
    AttachmentRule,
    ChildRule,
    ChildStrategy,
    CompositeSpec,
    ConditionCheck,
    ControllerObject,
    Method,
    SelectingRule,
    TargetRule,
)
from kubekin._metacontroller.objects import kind_served, may_be_built_in
from kubekin._metacontroller.store import Store
from kubekin._model.kinds import ApiResource, Kind
from kubekin._model.meta import LabelSelector, ObjectMeta
from kubekin._model.schema import Schema
from kubekin._model.selectors import EVERYTHING, Selector, require_valid, selector_of

RELATED_STATUS = "kubekin.dev/related-status"
CHILD_NAMESPACES = "kubekin.dev/child-namespaces"
CHAINED_CUSTOMIZE = "kubekin.dev/chained-customize"
ADDITIONS = (RELATED_STATUS, CHILD_NAMESPACES, CHAINED_CUSTOMIZE)
ANYWHERE = "*"


class NoStatusError(KubekinError):
    """A composite's parent has nowhere to keep its status."""


class ParentKind(NamedTuple):
    resource: ApiResource
    labels: Selector
    annotations: Selector
    ignores_status: bool
    reports_generation: bool  # its status has a place for observedGeneration

    def matches(self, meta: ObjectMeta) -> bool:
        return self.labels.matches(meta.labels) and self.annotations.matches(meta.annotations)


class ChildKind(NamedTuple):
    resource: ApiResource
    method: Method
    checks: tuple[ConditionCheck, ...]

    @property
    def rolls(self) -> bool:
        return self.method.startswith("Rolling")

    @property
    def in_place(self) -> bool:
        return self.method.endswith("InPlace")


@dataclass(frozen=True, slots=True, kw_only=True)
class Definition:
    type: str
    name: str
    composite: bool
    parents: tuple[ParentKind, ...]
    children: dict[Kind, ChildKind]
    generates_selector: bool
    rolling_paths: tuple[str, ...]  # empty unless it rolls its children
    resync_period: float | None
    status_kinds: tuple[Kind, ...]
    child_namespaces: tuple[str, ...]
    chained: bool

    @property
    def finalizer(self) -> str:
        return f"metacontroller.io/{self.type.lower()}-{self.name}"

    @property
    def children_key(self) -> str:
        return "children" if self.composite else "attachments"

    @property
    def answer_keys(self) -> list[str]:
        keys = [self.children_key, "status", "resyncAfterSeconds", "finalized"]
        keys += [] if self.composite else ["labels", "annotations"]
        return [*keys, "relatedStatus"] if self.status_kinds else keys


async def resolve(obj: ControllerObject, store: Store) -> Definition:
    spec, annotations = obj.spec, obj.metadata.annotations
    composite = spec if isinstance(spec, CompositeSpec) else None
    parent_rules, child_rules = (
        ([spec.parent_resource], spec.child_resources)
        if isinstance(spec, CompositeSpec)
        else (spec.resources, spec.attachments)
    )
    parents = [await _parent(rule, store, composite=bool(composite)) for rule in parent_rules]
    children = [await _child(rule, store) for rule in child_rules or ()]
    paths: list[str] = []
    if composite and any(child.rolls for child in children):
        if not parents[0].resource.namespaced:
            raise KubekinError(
                "a rolling update keeps its revisions in the parent's namespace, and "
                f"{parents[0].resource.kind} has none: use Recreate or InPlace"
            )
        history = composite.parent_resource.revision_history
        paths = (history.field_paths if history else None) or ["spec"]
    listed = _words(annotations.get(RELATED_STATUS, ""))
    period = spec.resync_period_seconds
    return Definition(
        type=type(obj).__name__,
        name=obj.metadata.name,
        composite=bool(composite),
        parents=tuple({qualified(each.resource): each for each in parents}.values()),
        children={kind_served(child.resource): child for child in children},
        generates_selector=bool(composite and composite.generate_selector),
        rolling_paths=tuple(paths),
        resync_period=None if period is None else max(period, 1),
        status_kinds=tuple([await _status_kind(word, store) for word in listed]),
        child_namespaces=_namespaces(_words(annotations.get(CHILD_NAMESPACES, ""))),
        chained=_switch(annotations.get(CHAINED_CUSTOMIZE, "false")),
    )


def qualified(resource: ApiResource) -> str:
    return f"{resource.plural}.{kind_served(resource).group}".rstrip(".")


async def _parent(rule: SelectingRule, store: Store, *, composite: bool) -> ParentKind:
    resource = await store.resource(rule.api_version, rule.resource, refresh=True)
    if composite and not resource.has_status:
        raise NoStatusError(
            f"{kind_served(resource)} has no status subresource, which a parent needs: "
            "add 'subresources: {status: {}}' to its CRD"
        )
    annotations = EVERYTHING
    if isinstance(rule, TargetRule) and (given := rule.annotation_selector):
        annotations = selector_of(
            LabelSelector(
                match_labels=given.match_annotations, match_expressions=given.match_expressions
            )
        )
    return ParentKind(
        resource,
        require_valid(selector_of(rule.label_selector)),
        annotations,
        bool(rule.ignore_status_changes),
        composite and await _reports_generation(kind_served(resource), store),
    )


async def _reports_generation(kind: Kind, store: Store) -> bool:
    if not may_be_built_in(kind):
        return True  # a CRD may gain the field at any time
    document = await store.client.openapi(kind.api_version)
    schema = Schema.of_kind(document, kind) if document else None
    status = schema.field("status") if schema else None
    return status is None or status.field("observedGeneration") is not None


async def _child(rule: ChildRule | AttachmentRule, store: Store) -> ChildKind:
    resource = await store.resource(rule.api_version, rule.resource, refresh=True)
    strategy = rule.update_strategy
    checks = strategy.status_checks if isinstance(strategy, ChildStrategy) else None
    method = (strategy.method if strategy else None) or "OnDelete"
    return ChildKind(resource, method, tuple(checks.conditions or ()) if checks else ())


async def _status_kind(word: str, store: Store) -> Kind:
    """The kind in its group's most preferred version that has it."""
    plural, _, group = word.partition(".")
    for api_version in await _versions(group, store):
        for each in await store.client.resources(api_version, refresh=True):
            if each.plural == plural and not each.has_status:
                raise KubekinError(f"{RELATED_STATUS}: {word} has no status subresource")
            if each.plural == plural:
                return kind_served(each)
    raise KindNotServedError(
        f"{RELATED_STATUS}: the server does not serve {word!r:.100}; "
        "write the plural and the group, as in ingresses.networking.k8s.io"
    )


async def _versions(group: str, store: Store) -> list[str]:
    if not group:
        return ["v1"]
    try:
        answer = await store.client.request("GET", group_path(f"{group}/v").removesuffix("/v"))
    except ApiError as error:
        if error.status == 404:
            return []
        raise
    return [each["groupVersion"] for each in msgspec.json.decode(answer).get("versions") or ()]


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


def _namespaces(words: list[str]) -> tuple[str, ...]:
    if not words or ANYWHERE in words:
        return (ANYWHERE,) if words else ()
    return namespace_names(words, CHILD_NAMESPACES)


def _switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("true", "false"):
        raise KubekinError(f'{CHAINED_CUSTOMIZE} must be "true" or "false", not {text!r:.100}')
    return word == "true"
