"""A test's part as the user, the cloud, and the controllers that the control plane lacks."""

from contextlib import contextmanager
from datetime import timedelta

from kubekin import Kind
from kubekin._manifests.crds import crd_for
from kubekin.models.apps_v1 import Deployment
from kubekin.models.core_v1 import Service
from kubekin.operators.cluster_ingress import ClusterIngress, OperatorStatus, Settings, operator
from kubekin.testing import Running

GROUP = "examples.kubekin.dev"
INGRESS = Kind(f"{GROUP}/v1", "ClusterIngress")
SERVICE = Kind("v1", "Service")
SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice")
SUMMARY = "cluster-ingress"
HOLD = ["example.com/hold"]
IP = {"ip": "192.0.2.1"}

AVAILABLE = ("True", "Available")
NO_ENDPOINTS = ("False", "NoEndpoints")
SYNCED = ("True", "Synced")
HEALTHY = {
    "Available": ("True", "IngressAvailable"),
    "Progressing": ("False", "AsExpected"),
    "Degraded": ("False", "IngressNotDegraded"),
}


def rights(**without):
    """All that the operator needs, less some verbs: `rights(deployments=["create"])`."""
    read, write = ["get", "list", "watch"], ["create", "patch"]
    needed = [
        (GROUP, "clusteringresses", read),
        ("discovery.k8s.io", "endpointslices", read),
        ("apps", "deployments", read + write),
        ("", "services", read + write),
        (GROUP, "operatorstatuses", read + write),
        (GROUP, "clusteringresses/status", ["patch"]),
        (GROUP, "operatorstatuses/status", ["patch"]),
    ]
    return [
        {"apiGroups": [group], "resources": [resource], "verbs": left}
        for group, resource, verbs in needed
        if (left := [v for v in verbs if v not in without.get(resource.replace("/", "_"), ())])
    ]


def conditions(obj):
    return {each.type: each for each in obj.status.conditions or ()}


def verdicts(obj):
    return {type: (each.status, each.reason) for type, each in conditions(obj).items()}


def sent_statuses(relay, resource):
    writes = [w for w in relay.writes if (w.resource, w.subresource) == (resource, "status")]
    return [write.json().get("status", {}) for write in writes]


class World:
    def __init__(self, cluster):
        self.cluster = cluster
        cluster.install_crds(crd_for(ClusterIngress), crd_for(OperatorStatus))

    def close(self):
        self.cluster.delete(OperatorStatus, SUMMARY)

    @contextmanager
    def running(self, kubeconfig=None, *, image="router:1", version="1.0", grace=90):
        settings = Settings(
            router_image=image, operator_version=version, degraded_after=timedelta(seconds=grace)
        )
        kubeconfig = kubeconfig or self.cluster.kubeconfig
        with Running(operator, kubeconfig, settings=settings) as running:
            yield running

    def add(self, name="a", *, namespace=None, finalizers=None, **spec):
        metadata = {"name": name, "namespace": namespace, "finalizers": finalizers}
        body = {"metadata": metadata, "spec": {"domain": "example.com", **spec}}
        return self.cluster.create({"apiVersion": INGRESS.api_version, "kind": INGRESS.kind} | body)

    def add_available(self, name="a", *, namespace=None, **options):
        self.add(name, namespace=namespace, **options)
        self.balance(IP, name=name, namespace=namespace)
        self.endpoints(name=name, namespace=namespace)
        self.roll_out(name, namespace=namespace)
        self.cluster.wait(lambda: self.ingress(name, namespace).status.available_replicas)
        return self.expect(name, namespace=namespace, Available=AVAILABLE, Synced=SYNCED)

    def edit(self, **spec):
        self.cluster.patch(INGRESS, "a", {"spec": spec})

    def child(self, kind, name="a", namespace=None):
        get = self.cluster.get
        return self.cluster.wait(lambda: get(kind, f"router-{name}", namespace=namespace))

    def balance(self, *addresses, name="a", namespace=None):
        self.child(Service, name, namespace)
        status = {"loadBalancer": {"ingress": list(addresses)}}
        self.cluster.patch_status(Service, f"router-{name}", status, namespace=namespace)

    def endpoints(self, slice="one", *, name="a", namespace=None, ready=True, **metadata):
        endpoint = {"addresses": ["10.1.0.1"], "conditions": {"ready": ready}}
        metadata.setdefault("labels", {"kubernetes.io/service-name": f"router-{name}"})
        metadata |= {"name": f"{name}-{slice}", "namespace": namespace or self.cluster.namespace}
        body = {"metadata": metadata, "addressType": "IPv4", "endpoints": [endpoint]}
        self.cluster.apply({"apiVersion": SLICE.api_version, "kind": SLICE.kind} | body)

    def roll_out(self, name="a", *, namespace=None, **overrides):
        deployment = self.child(Deployment, name, namespace)
        counts = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
        status = dict.fromkeys(counts, deployment.spec.replicas) | {"conditions": None}
        status |= {"observedGeneration": deployment.metadata.generation, **overrides}
        self.cluster.patch_status(Deployment, f"router-{name}", status, namespace=namespace)

    def ingress(self, name="a", namespace=None):
        return self.cluster.get(ClusterIngress, name, namespace=namespace)

    def summary(self):
        return self.cluster.get(OperatorStatus, SUMMARY)

    def expect(self, name="a", *, namespace=None, **wanted):
        return self._expect(lambda: self.ingress(name, namespace), wanted)

    def expect_summary(self, **wanted):
        return self._expect(self.summary, wanted)

    def _expect(self, read, wanted):
        def check():
            obj = read()
            assert wanted.items() <= verdicts(obj).items(), obj.status
            return obj

        return self.cluster.wait(check)
