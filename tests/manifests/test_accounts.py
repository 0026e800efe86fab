"""Each reference operator at work as its generated service account, with its generated flags."""

import contextlib

import pytest

from engine.support import DEPLOYMENT, INGRESS, SECRET, SERVICE, manifest, names
from kubekin import Kind
from kubekin._model.kinds import kind_of
from kubekin.models.gateway_v1 import Gateway
from kubekin.operators import cert_issuer, cluster_ingress, config_sync, dns_policy, ingress_istio
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSRecord
from kubekin.operators.ingress_istio import _istio
from manifests.support import applied, container, manifests, only
from runtime.support import kubeconfig_of, launcher
from upstream import crds_for


@pytest.fixture
def deploy(cluster, tmp_path):
    """Runs what the Deployment would. Nothing that it tries may be forbidden."""
    processes = []

    def deploy(package, *flags):
        objects = manifests(package.__name__, *flags, namespace=cluster.namespace)
        stack.enter_context(applied(cluster, objects))
        account = only(objects, "ServiceAccount")["metadata"]["name"]
        _, target, _, *arguments = container(objects)["args"]
        kubeconfig = kubeconfig_of(cluster, account, tmp_path)
        launch = stack.enter_context(launcher(cluster, tmp_path))
        processes.append(launch(target, "pod", *arguments, kubeconfig=kubeconfig, pod=True))
        processes[-1].ready().says("has every permission|permissions are missing")

    deploy.leftovers = []
    with contextlib.ExitStack() as stack:
        yield deploy
        (process,) = processes
        process.stop()
    for kind, name in deploy.leftovers:
        cluster.delete(kind, name)
    assert "has every permission" in process.log
    assert "forbidden" not in process.log.lower()
    assert [write for write in cluster.writes() if write.code == 403] == []


def conditions(obj):
    return {each["type"]: each["status"] for each in obj["status"]["conditions"]}


def test_ingress_istio(cluster, deploy):
    gateway, edge = kind_of(_istio.Gateway), cluster.new_namespace()
    cluster.install_crds(*crds_for(_istio.Gateway, _istio.VirtualService))
    ingress_class = Kind(INGRESS.api_version, "IngressClass")
    cluster.apply(manifest(ingress_class, edge, spec={"controller": "kubekin.dev/istio"}))
    ports = [{"port": 80}]
    cluster.apply(manifest(SERVICE, "web", spec={"ports": ports}))
    cluster.apply(manifest(SERVICE, "lb", edge, spec={"ports": ports, "type": "LoadBalancer"}))
    address = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}
    cluster.patch_status(SERVICE, "lb", address, namespace=edge)
    pair = {"tls.crt": "certificate", "tls.key": "private key"}
    cluster.apply(manifest(SECRET, "tls", type="kubernetes.io/tls", stringData=pair))
    deploy(ingress_istio, f"--gateway-namespace={edge}", "--gateway-service=lb")

    backend = {"service": {"name": "web", "port": {"number": 80}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    spec = {
        "ingressClassName": edge,
        "rules": [{"host": "a.example.com", "http": {"paths": paths}}],
        "tls": [{"hosts": ["a.example.com"], "secretName": "tls"}],
    }
    cluster.apply(manifest(INGRESS, "web", spec=spec))
    cluster.wait(lambda: cluster.get(INGRESS, "web")["status"] == address)
    cluster.wait(lambda: names(cluster, gateway, edge) and names(cluster, SECRET, edge))
    cluster.delete(INGRESS, "web")
    cluster.wait(lambda: not names(cluster, gateway, edge) and not names(cluster, SECRET, edge))
    cluster.delete(ingress_class, edge)


def test_cluster_ingress(cluster, deploy):
    kind, summary = map(kind_of, (cluster_ingress.ClusterIngress, cluster_ingress.OperatorStatus))
    deploy(cluster_ingress)
    cluster.apply(manifest(kind, "public", spec={"domain": "apps.example.com"}))
    cluster.wait(lambda: "router-public" in names(cluster, DEPLOYMENT))
    cluster.wait(lambda: conditions(cluster.get(kind, "public"))["Available"] == "False")
    cluster.wait(lambda: conditions(cluster.get(summary, "cluster-ingress")))
    cluster.wait(lambda: names(cluster, SERVICE))
    cluster.patch(kind, "public", {"spec": {"highAvailability": {"type": "UserDefined"}}})
    cluster.wait(lambda: all(s["spec"]["type"] != "LoadBalancer" for s in cluster.list(SERVICE)))
    deploy.leftovers.append((summary, "cluster-ingress"))


def test_cert_issuer(cluster, deploy):
    kind, shop = kind_of(cert_issuer.CertIssuer), cluster.new_namespace()
    deploy(cert_issuer)
    spec = {"domainName": "example.com", "namespaces": [shop]}
    cluster.apply(manifest(kind, shop, spec=spec))
    cluster.wait(lambda: conditions(cluster.get(kind, shop))["Ready"] == "True")
    assert names(cluster, SECRET, shop) and names(cluster, SECRET)
    cluster.patch(kind, shop, {"spec": {"namespaces": []}})
    cluster.wait(lambda: not names(cluster, SECRET, shop))
    cluster.delete(kind, shop)


def test_dns_policy(cluster, deploy):
    cluster.install_crds(*crds_for(Gateway, DNSPolicy, DNSRecord))
    gateway, policy, record = map(kind_of, (Gateway, DNSPolicy, DNSRecord))
    deploy(dns_policy, f"--watch-namespace={cluster.namespace}")
    listener = {"name": "web", "hostname": "web.example.com", "port": 80, "protocol": "HTTP"}
    cluster.apply(manifest(gateway, "a", spec={"gatewayClassName": "x", "listeners": [listener]}))
    entry = {"name": "web", "attachedRoutes": 1, "conditions": [], "supportedKinds": []}
    cluster.patch_status(
        gateway, "a", {"addresses": [{"value": "192.0.2.1"}], "listeners": [entry]}
    )
    target = {"group": gateway.group, "kind": "Gateway", "name": "a"}
    cluster.apply(manifest(policy, "a", spec={"targetRef": target}))
    cluster.wait(lambda: names(cluster, record) == ["a-web"])
    cluster.wait(lambda: conditions(cluster.get(policy, "a"))["Accepted"] == "True")
    cluster.wait(lambda: any("DNSPolicy" in each for each in conditions(cluster.get(gateway, "a"))))
    cluster.delete(gateway, "a")
    cluster.wait(lambda: names(cluster, record) == [])


def test_config_sync(cluster, deploy):
    kind, report = kind_of(config_sync.Config), Kind("examples.kubekin.dev/v1", "ConfigPodStatus")
    deploy(config_sync, "--read=deployments.apps")
    apps = {"group": "apps", "version": "v1", "kind": "Deployment"}
    for generation, kinds in enumerate(([], [apps]), 1):
        cluster.apply(manifest(kind, "config", spec={"sync": {"syncOnly": kinds}}))
        entry = cluster.wait(
            lambda generation=generation: [  # noqa: RUF015
                each
                for each in cluster.get(kind, "config")["status"]["byPod"]
                if each["observedGeneration"] == generation
            ][0]
        )
        assert "errors" not in entry
    assert cluster.list(report)[0]["metadata"]["ownerReferences"][0]["kind"] == "Pod"
    cluster.delete(kind, "config")
    cluster.wait(lambda: cluster.list(report) == [])
