"""Metacontroller's three kinds."""

from typing import Annotated, Any, Literal, TypeAlias

import msgspec

from kubekin._model.kinds import Resource, resource
from kubekin._model.meta import LabelSelector, LabelSelectorRequirement
from kubekin._model.struct import Struct

API_VERSION = "metacontroller.k8s.io/v1alpha1"

Method: TypeAlias = Literal["OnDelete", "Recreate", "InPlace", "RollingRecreate", "RollingInPlace"]
_Duration: TypeAlias = Annotated[str, msgspec.Meta(extra_json_schema={"format": "duration"})]


class ObjectRef(Struct):
    name: str
    namespace: str


class KeyRef(ObjectRef):
    key: str


class BundleRef(ObjectRef):
    key: str = "ca.crt"


class CABundle(Struct):
    """The authorities to trust in place of the system's. Set exactly one field."""

    inline: str | None = None
    secret_ref: BundleRef | None = None
    config_map_ref: BundleRef | None = None


class ClientTLS(Struct):
    """A client certificate and its key."""

    secret_ref: ObjectRef
    cert_key: str = "tls.crt"
    private_key_key: str = "tls.key"


class Authorization(Struct):
    """An Authorization header: the type, a space, and the Secret's value."""

    secret_ref: KeyRef
    type: str = "Bearer"


class BasicAuth(Struct):
    """A user name and password. It excludes authorization."""

    secret_ref: ObjectRef
    username_key: str = "username"
    password_key: str = "password"


class Access(Struct):
    ca_bundle: CABundle | None = None
    client_tls: ClientTLS | None = msgspec.field(default=None, name="clientTLS")
    authorization: Authorization | None = None
    basic_auth: BasicAuth | None = None


class EndpointConfig(Access):
    """Trust and credentials for each hook at one host that has none of its own."""

    host: str


class ServiceRef(ObjectRef):
    port: int | None = None
    """80 unless given."""
    protocol: str | None = None
    """http unless given."""


class ETag(Struct):
    """Lets a hook answer 304 to mean its last answer again."""

    enabled: bool | None = None
    cache_timeout_seconds: int | None = None
    cache_cleanup_seconds: int | None = None


class Webhook(Access):
    """Where to POST: a url, or else a service and a path."""

    url: str | None = None
    service: ServiceRef | None = None
    path: str | None = None
    timeout: _Duration | None = None
    """For the whole call; 10s unless given."""
    etag: ETag | None = None
    response_un_marshall_mode: Literal["loose", "strict"] | None = None
    """strict, the default of v2, refuses an answer with unknown or repeated keys."""


class Hook(Struct):
    version: Literal["v1", "v2"] = "v1"
    webhook: Webhook | None = None


class Hooks(Struct):
    sync: Hook | None = None
    """Says what should exist."""
    finalize: Hook | None = None
    """Stands in for sync once the object is being deleted or is no longer selected."""
    customize: Hook | None = None
    """Says which other objects the other two hooks are shown."""


class CompositeHooks(Hooks):
    pre_update_child: Hook | None = None
    """Never called."""
    post_update_child: Hook | None = None
    """Never called."""


class Rule(Struct):
    api_version: str
    resource: str
    """The plural name."""


class SelectingRule(Rule):
    label_selector: LabelSelector | None = None
    ignore_status_changes: bool | None = None
    """Sync for a change only if it is to the generation, labels, annotations or deletion."""


class RevisionHistory(Struct):
    field_paths: list[str] | None = None
    """The dotted paths whose changes roll out child by child; spec unless given."""


class ParentRule(SelectingRule):
    revision_history: RevisionHistory | None = None


class AnnotationSelector(Struct):
    match_annotations: dict[str, str] | None = None
    match_expressions: list[LabelSelectorRequirement] | None = None


class TargetRule(SelectingRule):
    annotation_selector: AnnotationSelector | None = None


class ConditionCheck(Struct):
    type: str
    status: str | None = None
    reason: str | None = None


class StatusChecks(Struct):
    """What each updated child must show before a rollout moves on."""

    conditions: list[ConditionCheck] | None = None


class AttachmentStrategy(Struct):
    method: Method | None = None
    """What happens to an object that differs from the hook's; OnDelete leaves it alone."""


class ChildStrategy(AttachmentStrategy):
    status_checks: StatusChecks | None = None


class ChildRule(Rule):
    update_strategy: ChildStrategy | None = None


class AttachmentRule(Rule):
    update_strategy: AttachmentStrategy | None = None


class _Spec(Struct):
    resync_period_seconds: int | None = None
    endpoint_configs: list[EndpointConfig] | None = None


class CompositeSpec(_Spec):
    parent_resource: ParentRule
    child_resources: list[ChildRule] | None = None
    generate_selector: bool | None = None
    """Select children by a label with the parent's UID, and not by its spec.selector."""
    hooks: CompositeHooks | None = None


class DecoratorSpec(_Spec):
    resources: list[TargetRule]
    attachments: list[AttachmentRule] | None = None
    hooks: Hooks | None = None


class ControllerStatus(Struct):
    """Never written."""


@resource(API_VERSION, scope="Cluster", define=True, short_names=["cc", "cctl"])
class CompositeController(Resource):
    """Webhooks that give each parent its children and its status."""

    spec: CompositeSpec
    status: ControllerStatus | None = None


@resource(API_VERSION, scope="Cluster", define=True, short_names=["dec", "decorators"])
class DecoratorController(Resource):
    """Webhooks that add attachments, labels, annotations or status to existing objects."""

    spec: DecoratorSpec
    status: ControllerStatus | None = None


class ClaimedChildren(Struct):
    api_group: str
    kind: str
    names: list[str]


@resource(API_VERSION, define=True)
class ControllerRevision(Resource):
    """One version of a parent during a rollout, and the children that are on it."""

    parent_patch: dict[str, Any]
    children: list[ClaimedChildren] | None = None


ControllerObject: TypeAlias = CompositeController | DecoratorController
MODELS: tuple[type[Resource], ...] = (CompositeController, ControllerRevision, DecoratorController)
