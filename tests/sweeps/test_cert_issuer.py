import base64

import pytest
from cryptography import x509

from kubekin import Kind
from kubekin.operators.cert_issuer import Settings, operator
from sweeps.support import NAMESPACE, SECRET, names, put, sweep

pytestmark = [pytest.mark.sweep, pytest.mark.timeout(900)]

ISSUER = Kind("examples.kubekin.dev/v1", "CertIssuer")


def an_issuer_for_two_namespaces_of_which_one_exists(cluster):
    for name in ("keys", "red"):
        put(cluster, NAMESPACE, name)
    selector = {"matchLabels": {"tls": "yes"}}
    spec = {"domainName": "a.example", "namespaces": ["red", "blue"], "namespaceSelector": selector}
    put(cluster, ISSUER, "web", spec=spec)


def a_third_is_labelled_and_the_other_comes_with_a_stranger(cluster):
    put(cluster, NAMESPACE, "green", labels={"tls": "yes"})
    cluster.patch(ISSUER, "web", {"spec": {"namespaces": ["red"]}})
    put(cluster, NAMESPACE, "blue")
    assert cluster.get(SECRET, "web-tls", namespace="green")
    put(cluster, SECRET, "web-tls", "blue")
    cluster.patch(ISSUER, "web", {"spec": {"namespaces": ["red", "blue"]}})


def the_stranger_goes_and_the_domain_changes(cluster):
    cluster.delete(SECRET, "web-tls", namespace="blue")
    cluster.patch(ISSUER, "web", {"spec": {"domainName": "b.example"}})


def a_label_and_a_copy_are_removed(cluster):
    put(cluster, NAMESPACE, "green")
    cluster.delete(SECRET, "web-tls", namespace="red")


def all_have_one_certificate_until_the_issuer_goes(cluster):
    assert names(cluster, SECRET) == {"keys/web-ca", "red/web-tls", "blue/web-tls"}
    secrets = [each["data"] for each in cluster.list(SECRET, namespace="*")]
    ((leaf, ca, _),) = {(data["tls.crt"], data["ca.crt"], data["tls.key"]) for data in secrets}
    leaf, ca = (x509.load_pem_x509_certificate(base64.b64decode(pem)) for pem in (leaf, ca))
    leaf.verify_directly_issued_by(ca)
    hosts = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert "b.example" in hosts.get_values_for_type(x509.DNSName)
    cluster.delete(ISSUER, "web")


def without_keys(obj):
    if obj["kind"] == "Secret":
        obj["data"] = sorted(obj.get("data", ()))


def test_it_converges(cluster):
    steps = [
        an_issuer_for_two_namespaces_of_which_one_exists,
        a_third_is_labelled_and_the_other_comes_with_a_stranger,
        the_stranger_goes_and_the_domain_changes,
        a_label_and_a_copy_are_removed,
        all_have_one_certificate_until_the_issuer_goes,
    ]
    sweep(operator, steps, cluster, settings=Settings(ca_namespace="keys"), mask=without_keys)
