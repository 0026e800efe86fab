"""Models of other projects' CRDs, from the folder that KUBEKIN_UPSTREAM_CRDS names."""

from copy import deepcopy

import pytest

from kubekin._cli.shipped_models import FOLDER
from kubekin._codegen.gateway import gateway_module
from kubekin._codegen.modules import user_module
from kubekin._codegen.sources import from_crds
from kubekin._yaml import load_documents
from kubekin.models import gateway_v1
from models.support import (
    assert_holds_every_field,
    assert_lint_free,
    assert_survives,
    imported,
    kinds_in,
)

OBJECTS = b"""
gateway.networking.k8s.io/v1 GatewayClass: {spec: {controllerName: example.com/x}}
gateway.networking.k8s.io/v1 Gateway:
  spec:
    gatewayClassName: x
    listeners:
    - name: web
      port: 443
      protocol: HTTPS
      tls: {certificateRefs: [{name: s}]}
      allowedRoutes: {namespaces: {from: Selector, selector: {}}}
gateway.networking.k8s.io/v1 HTTPRoute: {spec: {parentRefs: [{name: g, group: ""}]}}
gateway.networking.k8s.io/v1 GRPCRoute:
  spec: {rules: [{matches: [{method: {service: a}}], backendRefs: [{name: s, port: 1}]}]}
gateway.networking.k8s.io/v1 ReferenceGrant:
  spec: {from: [{group: "", kind: A, namespace: x}], to: [{group: "", kind: Secret}]}
networking.istio.io/v1 Gateway:
  spec: {servers: [{hosts: ["*"], port: {name: http, number: 80, protocol: HTTP}}]}
networking.istio.io/v1 VirtualService:
  spec:
    http:
    - match: [{uri: {prefix: /}, headers: {x-a: {exact: b}}}]
      route: [{destination: {host: s}, weight: 0}]
      mirrorPercentage: {value: 12.5}
      mirror_percent: 1
kuadrant.io/v1 DNSPolicy:
  spec:
    targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: g}
    providerRefs: [{name: p}]
    healthCheck: {}
kuadrant.io/v1alpha1 DNSRecord:
  spec:
    rootHost: a.example.com
    providerRef: {name: p}
    endpoints: [{dnsName: a.example.com, recordTTL: 60, recordType: A, targets: [192.0.2.1]}]
metacontroller.k8s.io/v1alpha1 CompositeController:
  spec:
    parentResource: {apiVersion: v1, resource: pods}
    hooks: {sync: {webhook: {service: {name: s, namespace: x}, path: /sync}}}
metacontroller.k8s.io/v1alpha1 DecoratorController:
  spec: {resources: [{apiVersion: v1, resource: pods, labelSelector: {matchLabels: {a: b}}}]}
metacontroller.k8s.io/v1alpha1 ControllerRevision: {parentPatch: {}}
"""


@pytest.fixture(scope="module")
def source(upstream_documents):
    return from_crds(upstream_documents)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("upstream")


@pytest.fixture(scope="module")
def models(source, folder):
    return kinds_in(imported(user_module(source), folder))


def test_the_gateway_module_is_current(source):
    assert gateway_module(source) == (FOLDER / "gateway_v1.py").read_text(), "run `make models`"


def test_the_models_hold_every_field_and_are_clean(source, models, folder):
    assert_holds_every_field(source, models)
    assert_holds_every_field(source, models | kinds_in(gateway_v1))
    assert_lint_free(folder)


def test_real_objects_round_trip(upstream_documents, source, models, cluster, namespace):
    [objects] = load_documents(OBJECTS, "objects")
    # In groups of their own, so as not to replace the CRDs of other tests.
    crds = [deepcopy(crd) for _, crd in upstream_documents]
    for crd in crds:
        group = crd["spec"]["group"] = f"copy.{crd['spec']['group']}"
        crd["metadata"]["name"] = f"{crd['spec']['names']['plural']}.{group}"
    cluster.install_crds(*crds)
    for served in source.kinds.values():
        key = served.api_version, served.kind
        head = {"apiVersion": f"copy.{key[0]}", "kind": key[1], "metadata": {"name": namespace}}
        stored = cluster.create(head | objects[" ".join(key)])
        assert_survives(stored, models[key])
        assert_survives(stored, kinds_in(gateway_v1).get(key, models[key]))
    for crd in crds:
        path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd['metadata']['name']}"
        cluster.request("DELETE", path)
