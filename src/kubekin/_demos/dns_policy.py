"""A graph of policies, listeners and records, and four ways to orphan a record."""

from collections.abc import Sequence

from kubekin._demos.stage import Stage
from kubekin._model.kinds import Json
from kubekin.models.gateway_v1 import Gateway
from kubekin.operators.dns_policy import operator
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSRecord
from kubekin.operators.dns_policy._topology import topology
from kubekin.topology import Graph, Locator

_GROUP = "gateway.networking.k8s.io"


def play(stage: Stage) -> None:
    stage.install(Gateway, DNSPolicy, DNSRecord)
    stage.namespaces("shop")
    stage.start(operator)

    _records_appear(stage)

    stage.step("A listener is deleted")
    stage.user("removes the listener web from the Gateway store")
    stage.stop()
    _serve(stage, "store", "192.0.2.1", ["api", "admin"])
    _orphan_goes(stage, "store-web")

    stage.step("A Gateway is deleted")
    stage.user("deletes the Gateway blog")
    stage.stop()
    stage.cluster.delete(Gateway, "blog")
    _orphan_goes(stage, "blog-news")
    stage.show("DNSPolicy blog", _verdict(stage, "blog"))

    stage.step("A policy is retargeted")
    stage.user("narrows the DNSPolicy store from the whole Gateway to its listener api")
    stage.stop()
    _attach(stage, "store", "store", "api")
    _orphan_goes(stage, "store-admin")

    stage.step("A policy is deleted")
    stage.user("deletes the DNSPolicy store, with the operator running")
    stage.cluster.delete(DNSPolicy, "store")
    stage.see("store-api gone, and no record left", lambda: not _records(stage))
    stage.see("the operator's condition gone from the Gateway", lambda: not _marks(stage))
    _draw(stage)

    if stage.keep:
        stage.step("The policy comes back, for you to play with")
        stage.user("creates the DNSPolicy store again")
        _attach(stage, "store", "store")
        stage.see("its records", lambda: _records(stage) == {"store-api", "store-admin"})
        stage.suggest("-n shop get gateways,dnspolicies,dnsrecords", "-n shop edit dnspolicy store")


def _records_appear(stage: Stage) -> None:
    stage.step("Each listener under a policy gets a record")
    stage.user("creates the Gateways store and blog, with addresses and routes in their status")
    _serve(stage, "store", "192.0.2.1", ["api", "web", "admin"])
    _serve(stage, "blog", "192.0.2.2", ["news"])
    stage.user("attaches a DNSPolicy to each")
    _attach(stage, "store", "store")
    _attach(stage, "blog", "blog")
    stage.see("four records", lambda: len(_records(stage)) == 4)
    _draw(stage)
    stage.show("store", stage.see("a condition on the Gateway", lambda: _marks(stage)))


def _orphan_goes(stage: Stage, name: str) -> None:
    """The operator is stopped, so the orphan can be seen before it goes."""
    before = _records(stage)
    graph = _graph(stage)
    orphans = [node.name for node in graph.orphans(DNSRecord, roots=graph.policies.nodes())]
    stage.see(f"with the operator stopped, no chain leads to {name}", lambda: orphans == [name])
    stage.user("starts the operator")
    stage.restart()
    stage.see(f"{name} gone, and the rest kept", lambda: _records(stage) == before - {name})
    _draw(stage)


def _graph(stage: Stage) -> Graph:
    cluster = stage.cluster
    return topology.of([*cluster.list(Gateway), *cluster.list(DNSPolicy), *cluster.list(DNSRecord)])


def _draw(stage: Stage) -> None:
    graph = _graph(stage)

    def caption(node: Locator) -> str:
        if node.section is not None:
            return f"listener {node.section}"
        if record := graph.get(DNSRecord, node):
            endpoint = record.spec.endpoints[0]
            data = f"{endpoint.dns_name} {endpoint.record_type} {' '.join(endpoint.targets)}"
            return f"DNSRecord {node.name}: {data}"
        if node in graph.policies:
            return f"DNSPolicy {node.name}"
        return f"Gateway {node.name}"

    def draw(node: Locator, depth: int) -> None:
        stage.narrator.line(" " * (13 + 3 * depth) + "-> " * bool(depth) + caption(node), "cyan")
        for child in graph.children(node):
            draw(child, depth + 1)

    for root in graph.roots():
        draw(root, 0)


def _serve(stage: Stage, name: str, address: str, listeners: Sequence[str]) -> None:
    """Make a Gateway, and play its controller."""
    head: Json = {"apiVersion": f"{_GROUP}/v1", "kind": "Gateway", "metadata": {"name": name}}
    specs = [
        {"name": each, "hostname": f"{each}.example.com", "port": 80, "protocol": "HTTP"}
        for each in listeners
    ]
    stage.cluster.apply({**head, "spec": {"gatewayClassName": "demo", "listeners": specs}})
    entries = [{"name": each, "attachedRoutes": 1, "conditions": []} for each in listeners]
    status = {"addresses": [{"value": address}], "listeners": entries}
    stage.cluster.apply_status({**head, "status": status}, manager="gateway-controller")


def _attach(stage: Stage, name: str, gateway: str, listener: str | None = None) -> None:
    target = {"group": _GROUP, "kind": "Gateway", "name": gateway}
    target |= {"sectionName": listener} if listener else {}
    head: Json = {"apiVersion": "kuadrant.io/v1", "kind": "DNSPolicy", "metadata": {"name": name}}
    stage.cluster.apply({**head, "spec": {"targetRef": target}})


def _records(stage: Stage) -> set[str]:
    return {record.metadata.name for record in stage.cluster.list(DNSRecord)}


def _marks(stage: Stage) -> list[str]:
    gateway = stage.cluster.wait(lambda: stage.cluster.get(Gateway, "store"))
    lists = [gateway.status.conditions, *(x.conditions for x in gateway.status.listeners or ())]
    return sorted({f"{c.type} ({c.message})" for conditions in lists for c in conditions or ()})


def _verdict(stage: Stage, name: str) -> list[str]:
    policy = stage.cluster.wait(lambda: stage.cluster.get(DNSPolicy, name))
    return [f"{c.type} {c.status}, {c.reason}: {c.message}" for c in policy.status.conditions or ()]
