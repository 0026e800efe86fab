"""The declaration of a graph."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from kubekin import Reader, Watch
from kubekin._engine.declarations import declared
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind, Model, Resource, info_of, resource
from kubekin.models.core_v1 import Service
from kubekin.models.gateway_v1 import Gateway, GatewayClass, GRPCRoute, HTTPRoute
from kubekin.topology import _gateway_api as api
from kubekin.topology._backends import BackendLinker, grant_namespace
from kubekin.topology._declarations import Link, PolicyKind, Sections
from kubekin.topology._graph import Graph
from kubekin.topology._layout import Layout, Lookup, Member, Role
from kubekin.topology._links import FunctionLinker
from kubekin.topology._locator import kind_key
from kubekin.topology._owners import OwnerLinker
from kubekin.topology._parents import ClassLinker, ParentLinker
from kubekin.topology._stores import ListStore, TrackedStore
from kubekin.topology._targets import TargetLinker

_Watched: TypeAlias = Model | Watch[Any]

# A cluster may serve either version, or both.
_GRANTS = [Kind(f"{api.GROUP}/{version}", "ReferenceGrant") for version in ("v1", "v1beta1")]


@resource("v1", kind="Namespace", scope="Cluster")
class _NamespaceLabels(Resource):
    pass


class Topology:
    """Which kinds make up a graph, and how they link. Declare it once, at module level.

    Policies attach to `targetables`, and `objects` are any other kinds. Each is a model, a `Kind`
    or a `Watch`. `owned` kinds are objects that are left out of `reads`, so that a controller that
    `owns` them sees its own children alone. Gateway API's kinds and Services bring their own
    `sections` and `links`, for whichever of them are present.
    """

    def __init__(
        self,
        *,
        targetables: Sequence[_Watched] = (GatewayClass, Gateway, HTTPRoute, GRPCRoute, Service),
        policies: Sequence[_Watched | PolicyKind] = (),
        objects: Sequence[_Watched] = (),
        owned: Sequence[Model] = (),
        sections: Sequence[Sections] = (),
        links: Sequence[Link] = (),
    ) -> None:
        _require_list(targetables, "targetables", "Gateway")
        _require_list(policies, "policies", "MyPolicy")
        _require_list(objects, "objects", "ConfigMap")
        _require_list(owned, "owned", "ConfigMap")
        _require_list(sections, "sections", "Sections(...)", Sections)
        _require_list(links, "links", "Link(Parent, Child)", Link)
        self._layout = Layout()
        kinds = [each if isinstance(each, PolicyKind) else PolicyKind(each) for each in policies]
        self._reads = [*targetables, *(each._watch for each in kinds), *objects]
        for each in targetables:
            self._add(each, Role.TARGETABLE)
        for each in (*objects, *owned):
            self._add(each, Role.OBJECT)
        for options in kinds:
            member = self._add(options._watch, Role.POLICY)
            member.policy, member.typed = options, options._validate is not None
            self._layout.linkers.append(TargetLinker(member, self._layout))
        for parts in sections:
            member = self._given_to_a_function(parts._model)
            if member.sections is not None:
                raise KubekinError(f"{member.kind.kind} already has sections: drop these")
            member.sections = parts
        self._link_gateway_api()
        for link in links:
            self._link(link)

    @property
    def reads(self) -> list[Model | Watch[Any]]:
        """What a controller that reads this graph must have in `reads=[...]`."""
        return list(self._reads)

    def of(self, objects: Iterable[Resource | Json]) -> Graph:
        """The graph of these objects, in any model or API version, with no cluster.

        Objects of other kinds are left out. A `Watch` filters nothing here.
        """
        return Graph(ListStore(objects, self._layout))

    def read(self, ctx: Reader) -> Graph:
        """The graph of the cluster. The function runs again when an answer that it got changes."""
        if not isinstance(ctx, Reader):
            raise KubekinError("read() takes a controller's ctx: for a list of objects, use of()")
        return Graph(TrackedStore(ctx, self._layout))

    def _add(self, watched: _Watched, role: Role) -> Member:
        item = declared(watched)
        model, key = item.model, kind_key(item.kind)
        # A model is namespaced by default, which discovery may contradict.
        says_cluster = not (isinstance(model, Kind) or info_of(model).namespaced)
        member = Member(
            model=model,
            kind=item.kind,
            key=key,
            role=role,
            namespaced=api.NAMESPACED.get(key, False if says_cluster else None),
            sections=api.SECTIONS.get(key),
        )
        self._layout.add(member)
        return member

    def _given_to_a_function(self, model: Model) -> Member:
        member = self._layout.member(model)
        if model != member.model:
            raise KubekinError(
                f"a link or Sections has another model of {member.kind.kind} than the topology: "
                "use the same one"
            )
        member.typed = True
        return member

    def _link(self, link: Link) -> None:
        layout = self._layout
        parent = layout.member(link._parent)
        if link._parents is None:
            layout.linkers.append(OwnerLinker(parent, layout.member(link._child)))
        else:
            child = self._given_to_a_function(link._child)
            layout.linkers.append(FunctionLinker(parent, child, link._parents))

    def _link_gateway_api(self) -> None:
        layout, members = self._layout, self._layout.members
        gateway, service = members.get(api.GATEWAY), members.get(api.SERVICE)
        routes = [members[key] for key in (api.HTTP_ROUTE, api.GRPC_ROUTE) if key in members]
        if gateway and api.GATEWAY_CLASS in members:
            layout.linkers.append(ClassLinker(gateway, [members[api.GATEWAY_CLASS]]))
        if gateway and routes:
            layout.linkers += [ParentLinker(route, [gateway]) for route in routes]
            if api.NAMESPACE in members:
                layout.namespaces = members[api.NAMESPACE].model
            else:
                layout.namespaces = _NamespaceLabels
                self._reads.append(_NamespaceLabels)
        if service and routes:
            layout.linkers += [BackendLinker(route, [service]) for route in routes]
            if api.REFERENCE_GRANT in members:
                layout.grants = (Lookup(members[api.REFERENCE_GRANT].model, grant_namespace),)
            else:
                layout.grants = tuple(Lookup(kind, grant_namespace) for kind in _GRANTS)
                self._reads += [Watch(kind, optional=True) for kind in _GRANTS]


def _require_list(given: object, parameter: str, example: str, of: type = object) -> None:
    if not (isinstance(given, Sequence) and all(isinstance(each, of) for each in given)):
        raise KubekinError(f"{parameter} takes a list, as in {parameter}=[{example}]")
