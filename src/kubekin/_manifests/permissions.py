"""The least that an operator's declarations need of RBAC."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from kubekin._engine.declarations import ControllerSpec, Declared, Limits, Need
from kubekin._engine.operations import lease_for, specs_for
from kubekin._manifests.plurals import Served
from kubekin._model.kinds import Json, Model, kind_of
from kubekin._operator import Operator

READ = ("get", "list", "watch")
_VERB_ORDER = (*READ, "create", "update", "patch", "delete")


class Grant(NamedTuple):
    """One verb on one resource."""

    namespace: str  # empty for the whole cluster
    group: str
    resource: str  # such as `pods` or `pods/status`
    verb: str
    name: str = ""  # empty for every object

    def covers(self, other: "Grant") -> bool:
        return (
            self[1:4] == other[1:4]
            and self.namespace in ("", other.namespace)
            and self.name in ("", other.name)
        )


class Footprint(NamedTuple):
    """What a set of replicas runs, and where. The settings are already in `specs` and `needs`."""

    operator: str
    specs: Sequence[ControllerSpec]
    needs: Sequence[Need]
    limits: Limits
    home: str  # the replicas' own namespace
    leader_elect: bool
    pod: str | None = ""  # its name, empty if that is not known yet, or None outside a cluster
    lease_name: str | None = None

    def models(self) -> set[Model]:
        found = {item.model for spec in self.specs for item in spec.declarations}
        found |= {spec.load.status_model for spec in self.specs if spec.load}
        return found | {need.declared.model for need in self.needs}


def footprint_of(
    operator: Operator,
    operations: Sequence[str],
    settings: object,
    limits: Limits,
    home: str,
    *,
    leader_elect: bool,
) -> Footprint:
    specs = [s.with_settings(settings) for s in specs_for(operator._specs.values(), operations)]
    needs = [
        need._replace(declared=need.declared.with_settings(settings))
        for need in operator._needs
        if need.operation in (None, *operations)
    ]
    return Footprint(operator.name, specs, needs, limits, home, leader_elect)


def grants_for(footprint: Footprint, served: Callable[[Model], Served]) -> list[Grant]:
    def on(item: Declared, verbs: Iterable[str], subresource: str = "") -> Iterator[Grant]:
        plural, namespaced = served(item.model)
        resource = f"{plural}/{subresource}" if subresource else plural
        namespaces = (footprint.home,) if item.at_home else item.namespaces
        for namespace in (namespaced and (namespaces or footprint.limits.namespaces)) or ("",):
            yield from (Grant(namespace, kind_of(item.model).group, resource, v) for v in verbs)

    def events_about(item: Declared) -> Iterator[Grant]:
        places = [grant.namespace for grant in on(item, ["get"])]
        for namespace in places if served(item.model).namespaced else ["default"]:
            yield from (Grant(namespace, "", "events", v) for v in ("get", "create", "patch"))

    grants: set[Grant] = set()
    for spec in footprint.specs:
        for item in spec.declarations:
            grants.update(on(item, READ), events_about(item))
        for item in spec.owns:
            grants.update(on(item, ["create", "patch", "delete"]))
        for item in spec.status:
            grants.update(on(item, ["patch"], "status"))
        if spec.subject is not None and spec.owns and not spec.keyed:
            # Where admission checks it, this is the right to set blockOwnerDeletion.
            grants.update(on(spec.subject, ["update"], "finalizers"))
        if spec.subject is not None and spec.cleans_up:
            grants.update(on(spec.subject, ["patch"]))
        if spec.load is not None:
            own = Declared(spec.load.status_model, at_home=True)
            grants.update(on(own, [*READ, "create", "update", "delete"]))
            if footprint.pod is not None:
                grants.add(Grant(footprint.home, "", "pods", "get", footprint.pod))
        grants.update(_lease_grants(footprint, spec))
    for need in footprint.needs:
        grants.update(on(need.declared, need.verbs, need.subresource))
    return least(grants)


def _lease_grants(footprint: Footprint, spec: ControllerSpec) -> Iterator[Grant]:
    name = lease_for(spec, footprint.operator, footprint.limits, elect=footprint.leader_elect)
    if name is not None:
        leases = (footprint.home, "coordination.k8s.io", "leases")
        yield Grant(*leases, "create")  # RBAC cannot limit this one by name
        yield from (Grant(*leases, v, footprint.lease_name or name) for v in ("get", "update"))


def least(grants: Iterable[Grant]) -> list[Grant]:
    """Sorted, and without any that a wider one covers."""
    unique = set(grants)
    return sorted(g for g in unique if not any(o != g and o.covers(g) for o in unique))


def merged(grants: Iterable[Grant]) -> dict[tuple[str, str, str, str], list[str]]:
    """The verbs for each namespace, group, resource and name."""
    verbs: dict[tuple[str, str, str, str], list[str]] = defaultdict(list)
    for grant in sorted(grants):
        verbs[grant.namespace, grant.group, grant.resource, grant.name].append(grant.verb)
    rank = {verb: place for place, verb in enumerate(_VERB_ORDER)}
    return {key: sorted(found, key=lambda v: rank.get(v, 99)) for key, found in verbs.items()}


def rules_by_namespace(grants: Iterable[Grant]) -> dict[str, list[Json]]:
    rules: dict[str, list[Json]] = defaultdict(list)
    for (namespace, group, resource, name), verbs in merged(grants).items():
        rule: Json = {"apiGroups": [group], "resources": [resource]}
        rule |= ({"resourceNames": [name]} if name else {}) | {"verbs": verbs}
        rules[namespace].append(rule)
    return dict(rules)
