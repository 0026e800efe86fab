"""Marks hold these names, so a rename disowns stored children. Deployments hold the settings."""

import importlib
import pkgutil

import pytest

from kubekin import operators
from kubekin._runtime.settings import describe_settings

# Each module's operator, with the subject of each of its controllers and effects.
NAMES = {
    "cert_issuer": ("cert-issuer", {"issue": "examples.kubekin.dev/v1 CertIssuer"}),
    "cluster_ingress": (
        "cluster-ingress",
        {"router": "examples.kubekin.dev/v1 ClusterIngress", "summary": None},
    ),
    "config_sync": (
        "config-sync",
        {"sync": "examples.kubekin.dev/v1 Config", "sync-status": "examples.kubekin.dev/v1 Config"},
    ),
    "dns_policy": (
        "dns-policy",
        {"records": "kuadrant.io/v1 DNSPolicy", "affected": "gateway.networking.k8s.io/v1 Gateway"},
    ),
    "ingress_istio": ("kubekin-ingress", {"host": "keys of networking.k8s.io/v1 Ingress"}),
}
SETTINGS = {
    "cert_issuer": {"--ca-namespace": "CERT_ISSUER_CA_NAMESPACE"},
    "cluster_ingress": {
        "--degraded-after": "CLUSTER_INGRESS_DEGRADED_AFTER",
        "--operator-version": "CLUSTER_INGRESS_OPERATOR_VERSION",
        "--router-image": "CLUSTER_INGRESS_ROUTER_IMAGE",
    },
    "config_sync": {},
    "dns_policy": {
        "--load-balanced-ttl": "DNS_POLICY_LOAD_BALANCED_TTL",
        "--ttl": "DNS_POLICY_TTL",
    },
    "ingress_istio": {
        "--cluster-domain": "KUBEKIN_INGRESS_CLUSTER_DOMAIN",
        "--cross-namespace-hosts": "KUBEKIN_INGRESS_CROSS_NAMESPACE_HOSTS",
        "--gateway-namespace": "KUBEKIN_INGRESS_GATEWAY_NAMESPACE",
        "--gateway-selector": "KUBEKIN_INGRESS_GATEWAY_SELECTOR",
        "--gateway-service": "KUBEKIN_INGRESS_GATEWAY_SERVICE",
    },
}
MODULES = sorted({*NAMES, *(each.name for each in pkgutil.iter_modules(operators.__path__))})


def operator_of(module):
    return importlib.import_module(f"kubekin.operators.{module}").operator


def subject_of(spec):
    if spec.subject is None:
        return None
    kind = spec.subject.kind
    return f"{'keys of ' if spec.index else ''}{kind.api_version} {kind.kind}"


@pytest.mark.parametrize("module", MODULES)
def test_the_names_and_subjects(module):
    operator = operator_of(module)
    subjects = {name: subject_of(spec) for name, spec in operator._specs.items()}
    assert (operator.name, subjects) == NAMES[module]


@pytest.mark.parametrize("module", MODULES)
def test_the_settings_flags_and_variables(module):
    settings = describe_settings(operator_of(module))
    assert {each.flag: each.variable for each in settings} == SETTINGS[module]
