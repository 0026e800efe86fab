"""Plays the user, the gateway's controller and the DNS controller."""

import contextlib

from kubekin import Kind
from kubekin.operators.dns_policy import operator
from kubekin.testing import Running

GROUP = "gateway.networking.k8s.io"
GATEWAY = Kind(f"{GROUP}/v1", "Gateway")
POLICY = Kind("kuadrant.io/v1", "DNSPolicy")
RECORD = Kind("kuadrant.io/v1alpha1", "DNSRecord")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
AFFECTED = "kuadrant.io/DNSPolicyAffected"
API = {"api": "api.example.com"}
BOTH = API | {"web": "web.example.com"}
BALANCED = {"geo": "EU", "defaultGeo": True}


def manifest(kind, name, **content):
    head = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}}
    return head | content


def condition(type, status="True"):
    since = "2024-01-01T00:00:00Z"
    return {
        "type": type,
        "status": status,
        "reason": "R",
        "message": "",
        "lastTransitionTime": since,
    }


class Shop:
    """One namespace. What it reads, it reads once the operator has settled."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.running = None

    @contextlib.contextmanager
    def operated(self, kubeconfig=None, **options):
        with Running(operator, kubeconfig or self.cluster.kubeconfig, **options) as self.running:
            yield self.running
        self.running = None

    def settle(self):
        if self.running:
            self.running.settle()

    def gateway(self, hosts=BOTH, *, name="gw", addresses=("192.0.2.1",), unrouted=(), marks=1):
        listeners = [
            {"name": each, "port": 80 + n, "protocol": "HTTP"}
            | ({"hostname": host} if host else {})
            for n, (each, host) in enumerate(hosts.items())
        ]
        spec = {"gatewayClassName": "edge", "listeners": listeners}
        self.cluster.apply(manifest(GATEWAY, name, spec=spec))
        types = ["Accepted", "Programmed", *(f"Other{n}" for n in range(marks - 1))]
        status = {
            "addresses": [a if isinstance(a, dict) else {"value": a} for a in addresses],
            "conditions": [condition(each) for each in types],
            "listeners": [
                {
                    "name": each,
                    "attachedRoutes": int(each not in unrouted),
                    "conditions": [condition("Accepted")],
                    "supportedKinds": [],
                }
                for each in hosts
            ],
        }
        self.cluster.apply_status(manifest(GATEWAY, name, status=status), manager="gateways")

    def policy(self, name="p", section=None, *, gateway="gw", **spec):
        target = {"group": GROUP, "kind": "Gateway", "name": gateway}
        target |= {"sectionName": section} if section else {}
        return self.cluster.apply(manifest(POLICY, name, spec={"targetRef": target, **spec}))

    def publish(self, name, *conditions, **status):
        self.settle()
        self.cluster.patch_status(RECORD, name, {"conditions": conditions, **status}, manager="dns")

    def hold(self, name, held=True):
        self.settle()
        finalizers = ["kuadrant.io/dns-record"] if held else None
        self.cluster.patch(RECORD, name, {"metadata": {"finalizers": finalizers}}, manager="dns")

    def records(self):
        self.settle()
        return {each["metadata"]["name"]: each for each in self.cluster.list(RECORD)}

    def owners(self):
        return {
            name: ",".join(ref["name"] for ref in each["metadata"].get("ownerReferences", ()))
            for name, each in self.records().items()
        }

    def status(self, name="p"):
        self.settle()
        return self.cluster.get(POLICY, name)["status"]

    def verdicts(self, name="p"):
        return {c["type"]: f"{c['status']} {c['reason']}" for c in self.status(name)["conditions"]}

    def message(self, type, name="p"):
        return next(c["message"] for c in self.status(name)["conditions"] if c["type"] == type)

    def gateway_conditions(self):
        """By listener, with "" for the Gateway itself, and then by type."""
        self.settle()
        status = self.cluster.get(GATEWAY, "gw")["status"]
        return {
            holder.get("name", ""): {c["type"]: c for c in holder["conditions"]}
            for holder in (status, *status["listeners"])
        }

    def affected(self):
        marked = self.gateway_conditions().items()
        return {place: found[AFFECTED]["message"] for place, found in marked if AFFECTED in found}
