"""What one edit costs in a topology, at two sizes. No cluster: events go straight to the engine.

python benchmarks/topology.py [--edits N]
"""

import argparse
import math
import resource as usage
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from kubekin import Context, Kind, Operator
from kubekin._engine.engine import Engine
from kubekin._model.kinds import ApiResource, Json, plural_of
from kubekin.models.gateway_v1 import Gateway, HTTPRoute
from kubekin.topology import PolicyKind, Topology

GROUP = "gateway.networking.k8s.io"
POLICY = Kind("example.com/v1", "LimitPolicy")
TOPOLOGY = Topology(policies=[PolicyKind(POLICY, controller_name="example.com/limits")])
SIZES = (100, 1000)  # Gateways, each with two listeners, ten routes, a Service and a policy


class Feed:
    """An engine whose watches are fed by hand. It never writes."""

    def __init__(self, operator: Operator, objects: Iterable[Json] = ()) -> None:
        self.engine = Engine(operator.name, list(operator._specs.values()))
        self._version = 1
        listed: dict[str, list[bytes]] = {}
        for obj in objects:
            listed.setdefault(obj["kind"], []).append(self.encode(obj))
        for kind, state in self.engine.cache.kinds.items():
            namespaced = kind.kind not in ("GatewayClass", "Namespace")
            served = ApiResource(
                kind.api_version, kind.kind, plural_of(kind.kind), namespaced, True
            )
            self.engine.cache.resolved(kind, served, None)
            for source in state.sources:
                source.list_started()
                for raw in listed.get(kind.kind, ()):
                    source.list_item(raw)
                source.list_finished(str(self._version))
        self.engine.activate()
        self.settle()

    def encode(self, obj: Json) -> bytes:
        """The object as a server would send it, at a new version."""
        self._version += 1
        meta = obj["metadata"]
        uid = f"{obj['kind']}-{meta.get('namespace')}-{meta['name']}"
        stamped = {"uid": uid, **meta, "resourceVersion": str(self._version)}
        return msgspec.json.encode({**obj, "metadata": stamped})

    def send(self, obj: Json, *, deleted: bool = False) -> None:
        raw, namespace = self.encode(obj), obj["metadata"].get("namespace")
        for kind, state in self.engine.cache.kinds.items():
            for source in state.sources if kind.kind == obj["kind"] else ():
                if source.covers(namespace):
                    (source.deleted if deleted else source.changed)(raw)

    def settle(self) -> None:
        self.engine.advance(math.inf, may_write=False)


def manifest(api_version: str, kind: str, number: int, name: str, spec: Json) -> Json:
    metadata = {"name": name, "namespace": f"team-{number // 10}"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def gateway(number: int, protocol_of_a: str = "HTTP") -> Json:
    listeners = [
        {"name": "a", "port": 80, "protocol": protocol_of_a},
        {"name": "b", "port": 8080, "protocol": "HTTP"},
    ]
    spec = {"gatewayClassName": "shared", "listeners": listeners}
    return manifest(f"{GROUP}/v1", "Gateway", number, f"gw-{number}", spec)


def route(number: int, place: int, listener: str = "", host: str = "www") -> Json:
    spec = {
        "hostnames": [f"{host}.{place}.example.com"],
        "parentRefs": [{"name": f"gw-{number}", "sectionName": listener or "ab"[place % 2]}],
        "rules": [{"backendRefs": [{"name": f"web-{number}", "port": 80}]}],
    }
    return manifest(f"{GROUP}/v1", "HTTPRoute", number, f"route-{number}-{place}", spec)


def world(gateways: int) -> list[Json]:
    objects = [
        {"apiVersion": f"{GROUP}/v1", "kind": "GatewayClass", "metadata": {"name": "shared"}}
    ]
    for n in range(gateways):
        target = {"group": GROUP, "kind": "Gateway", "name": f"gw-{n}", "sectionName": "a"}
        objects += [
            gateway(n),
            *(route(n, place) for place in range(10)),
            manifest("v1", "Service", n, f"web-{n}", {"ports": [{"port": 80}]}),
            manifest("example.com/v1", POLICY.kind, n, f"p-{n}", {"targetRef": target, "rps": 5}),
        ]
    return objects


def observer(ran: list[str]) -> Operator:
    """What a policy's controller asks for each Gateway, route and policy."""
    operator = Operator("observer")

    @operator.controller(Gateway, reads=TOPOLOGY.reads)
    def gateways(gateway: Gateway, ctx: Context) -> None:
        graph = TOPOLOGY.read(ctx)
        for listener in graph.targetables.children(gateway):
            graph.affecting(listener, POLICY)
            graph.targetables.children(listener)
        ran.append(gateway.metadata.name)

    @operator.controller(HTTPRoute, reads=TOPOLOGY.reads)
    def routes(route: HTTPRoute, ctx: Context) -> None:
        graph = TOPOLOGY.read(ctx)
        for path in graph.targetables.paths_through(route):
            graph.effective(path, POLICY)
        ran.append(route.metadata.name)

    @operator.controller(POLICY, reads=TOPOLOGY.reads)
    def policies(policy: Json, ctx: Context) -> None:
        TOPOLOGY.read(ctx).ancestor_status(policy)
        ran.append(policy["metadata"]["name"])

    return operator


# Each gives the edited object of one Gateway's part, or the original.
EDITS: dict[str, Callable[[int, bool], Json]] = {
    "a route's hostname": lambda n, edited: route(n, 0, host="new" if edited else "www"),
    "a route's listener": lambda n, edited: route(n, 0, "b" if edited else "a"),
    "a listener's protocol": lambda n, edited: gateway(n, "TCP" if edited else "HTTP"),
}


def measure(gateways: int, edits: int) -> dict[str, Any]:
    ran: list[str] = []
    objects = world(gateways)
    began = time.process_time()
    feed = Feed(observer(ran), objects)
    assert len(ran) == 12 * gateways, "not every subject has run"
    results: dict[str, Any] = {"start-up": f"{time.process_time() - began:.1f} s, {len(ran)} runs"}
    for name, edit in EDITS.items():
        seconds = []
        ran.clear()
        for turn in range(edits):
            # Edit, then undo, striding through the Gateways so that none is warm.
            obj = edit(turn // 2 * 37 % gateways, turn % 2 == 0)
            began = time.process_time()
            feed.send(obj)
            feed.settle()
            seconds.append(time.process_time() - began)
        results[name] = statistics.median(seconds) * 1000, len(ran) / edits
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=200, help="of each sort, at each size")
    edits = max(parser.parse_args().edits // 2, 1) * 2
    small, large = (measure(size, edits) for size in SIZES)
    print(f"{'Gateways':24}{SIZES[0]:>22}{SIZES[1]:>22}{'ratio':>8}")
    print(f"{'start-up':24}{small['start-up']:>22}{large['start-up']:>22}")
    for name in EDITS:
        cells = "".join(f"{f'{ms:.2f} ms, {n:g} runs':>22}" for ms, n in (small[name], large[name]))
        print(f"{name:24}{cells}{large[name][0] / small[name][0]:>8.2f}")
    print(f"peak memory: {usage.getrusage(usage.RUSAGE_SELF).ru_maxrss // 1024} MB")


if __name__ == "__main__":
    main()
