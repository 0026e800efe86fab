import pytest

from kubekin.operators.ingress_istio import Settings, operator
from kubekin.operators.ingress_istio._istio import Gateway, VirtualService
from operators.ingress_istio_support import (
    ADDRESS,
    CLASS,
    GATEWAY,
    INGRESS,
    NAME,
    OURS,
    VIRTUAL_SERVICE,
    encoded,
    path,
    rule,
)
from sweeps.support import NAMESPACE, SECRET, SERVICE, names, put, sweep
from upstream import crds_for

pytestmark = [pytest.mark.sweep, pytest.mark.timeout(900)]


def certificate(cluster, version):
    data = encoded({"tls.crt": version, "tls.key": version})
    put(cluster, SECRET, "cert", type="kubernetes.io/tls", data=data)


def ingress(cluster, name, *rules, **spec):
    put(cluster, INGRESS, name, spec={"ingressClassName": "istio", "rules": list(rules), **spec})


def an_ingress_with_tls(cluster):
    put(cluster, NAMESPACE, "edge")
    put(cluster, CLASS, "istio", spec={"controller": OURS})
    put(cluster, SERVICE, "web", spec={"ports": [{"name": "http", "port": 8080}]})
    certificate(cluster, "1")
    tls = [{"hosts": ["shop.example.com"], "secretName": "cert"}]
    ingress(cluster, "a", rule(path("/a", port="http")), tls=tls)


def another_shares_the_host_and_the_gateway_gets_an_address(cluster):
    ingress(cluster, "b", rule(path("/b")), rule(path("/"), host="blog.example.com"))
    spec = {"type": "LoadBalancer", "ports": [{"port": 80}]}
    put(cluster, SERVICE, "istio-ingressgateway", "edge", spec=spec)
    status = {"loadBalancer": {"ingress": ADDRESS}}
    cluster.patch_status(SERVICE, "istio-ingressgateway", status, namespace="edge")


def the_port_and_certificate_change_and_a_child_is_deleted(cluster):
    cluster.delete(GATEWAY, NAME, namespace="edge")
    put(cluster, SERVICE, "web", spec={"ports": [{"name": "http", "port": 9090}]})
    certificate(cluster, "2")


def the_first_ingress_goes(cluster):
    cluster.delete(INGRESS, "a")


def the_class_goes(cluster):
    cluster.delete(CLASS, "istio")


def nothing_is_left(cluster):
    assert names(cluster, GATEWAY) == names(cluster, VIRTUAL_SERVICE) == set()
    assert cluster.get(INGRESS, "b")["status"] == {"loadBalancer": {}}


def test_it_converges(cluster):
    cluster.install_crds(*crds_for(Gateway, VirtualService))
    steps = [
        an_ingress_with_tls,
        another_shares_the_host_and_the_gateway_gets_an_address,
        the_port_and_certificate_change_and_a_child_is_deleted,
        the_first_ingress_goes,
        the_class_goes,
        nothing_is_left,
    ]
    sweep(operator, steps, cluster, settings=Settings(gateway_namespace="edge"))
