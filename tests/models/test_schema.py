import msgspec
import pytest

from kubekin import Kind, KubekinError, Resource, Struct, resource
from kubekin._controlplane import Cluster
from kubekin._model.model_check import unknown_fields
from kubekin._model.schema import Schema
from kubekin.models.apiextensions_v1 import CustomResourceDefinition
from kubekin.models.core_v1 import Pod
from kubekin.models.meta_v1 import Condition
from models.support import INTEGER, STRING, array, crd, record

OPEN = {"x-kubernetes-preserve-unknown-fields": True}
GADGET = record(
    spec=record(
        "name",
        name={**STRING, "maxLength": 9},
        size={**INTEGER, "default": 0},
        closed={"type": "object"},
        free={"type": "object", **OPEN, "properties": {"known": record(a=STRING)}},
        bags={**array(record(a=STRING)), **OPEN},
        counts={"type": "object", "additionalProperties": record(n=INTEGER)},
        whole={**record(a=STRING), "x-kubernetes-map-type": "atomic"},
        tags={**array(STRING), "x-kubernetes-list-type": "set", "maxItems": 3},
        plain=array(STRING),
        ports={
            **array(record("port", port=INTEGER, protocol={**STRING, "default": "TCP"})),
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["port", "protocol"],
        },
        inner={**record(spec=record(a=STRING)), "x-kubernetes-embedded-resource": True},
    )
)


@pytest.fixture(scope="module")
def published(control_plane):
    cluster = Cluster(control_plane)
    cluster.install_crds(crd(GADGET, kind="Gadget", group="schema.example.com"))

    def schema(api_version, kind):
        path = f"/openapi/v3/{'apis' if '/' in api_version else 'api'}/{api_version}"
        document = msgspec.json.encode(cluster.request("GET", path))
        return Schema.of_kind(document, Kind(api_version, kind))

    return schema


def at(schema, path):
    for step in path.split("."):
        schema = schema.items if step == "[]" else schema.field(step)
    return schema


def test_built_in_lists_and_maps(published):
    pod = published("v1", "Pod")
    ports = at(pod, "spec.containers.[].ports")
    assert (ports.list_type, ports.map_keys) == ("map", ("containerPort", "protocol"))
    assert ports.items.defaults == {"containerPort": 0, "protocol": "TCP"}
    assert ports.items.required == {"containerPort"}
    assert at(pod, "metadata.finalizers").list_type == "set"
    assert at(pod, "spec.tolerations").list_type == "atomic"
    assert at(pod, "spec.tolerations").map_keys == ()
    assert at(pod, "spec.nodeSelector").atomic
    assert at(pod, "metadata.ownerReferences.[]").atomic
    assert not at(pod, "spec").atomic
    assert at(pod, "spec.containers.[].resources.limits.cpu").field("x") is None
    assert at(pod, "spec.nodeNam") is None
    assert published("v1", "Widget") is None


def test_go_types_that_read_their_own_json_are_open(published):
    assert at(published("apps/v1", "ControllerRevision"), "data.any.depth") is Schema.OPEN
    assert at(published("apps/v1", "Deployment"), "spec.selector").atomic


def test_patch_markers_decide_where_no_list_type_does():
    merged = {**array(record(name=STRING)), "x-kubernetes-patch-strategy": "merge,retainKeys"}
    keyed = {**merged, "x-kubernetes-patch-merge-key": "name"}
    schema = Schema.of_crd(
        record(keyed=keyed, bare=merged, told={**keyed, "x-kubernetes-list-type": "atomic"})
    )
    assert [
        (at(schema, n).list_type, at(schema, n).map_keys) for n in ("keyed", "bare", "told")
    ] == [
        ("map", ("name",)),
        ("set", ()),
        ("atomic", ()),
    ]


@pytest.mark.parametrize("origin", ["crd", "server"])
def test_a_custom_kind_reads_the_same_from_its_crd_and_from_the_server(published, origin):
    root = Schema.of_crd(GADGET)
    if origin == "server":
        root = published("schema.example.com/v1", "Gadget")
    spec = root.field("spec")
    assert set(root.field_names) == {"apiVersion", "kind", "metadata", "spec"}
    assert at(root, "metadata.ownerReferences").map_keys == ("uid",)
    assert at(spec, "inner.metadata.labels.any") is not None
    assert (spec.required, spec.defaults) == ({"name"}, {"size": 0})
    assert (at(spec, "name").max_length, at(spec, "name").default) == (9, None)
    assert (at(spec, "tags").list_type, at(spec, "tags").max_items) == ("set", 3)
    assert at(spec, "plain").list_type == "atomic"
    assert at(spec, "ports").map_keys == ("port", "protocol")
    assert at(spec, "whole").atomic
    assert at(spec, "counts.any").field_names == ("n",)
    assert at(spec, "free.any.[].depth") is Schema.OPEN


def test_field_is_none_for_just_what_the_server_drops(published, cluster):
    sent = {
        "closed": {"x": 1},
        "free": {"x": 1, "known": {"x": 1}},
        "bags": [{"x": 1}],
        "counts": {"k": {"x": 1}},
    }
    obj = {"apiVersion": "schema.example.com/v1", "kind": "Gadget", "metadata": {"name": "g"}}
    stored = cluster.create({**obj, "spec": {"name": "g", **sent}})["spec"]
    kept = {
        "closed": stored["closed"],
        "free": stored["free"],
        "free.known": stored["free"]["known"],
        "bags.[]": stored["bags"][0],
        "counts.k": stored["counts"]["k"],
    }
    spec = Schema.of_crd(GADGET).field("spec")
    assert {path: at(spec, path).field("x") is not None for path in kept} == {
        path: "x" in value for path, value in kept.items()
    }


@pytest.mark.parametrize("document", [b"", b"<html>", b"[]", b'{"components": 1}'])
def test_a_broken_document_is_one_error(document):
    with pytest.raises(KubekinError, match="OpenAPI document cannot be read"):
        Schema.of_kind(document, Kind("v1", "Pod"))


class Port(Struct):
    host_ip: str | None = None


class Box(Struct):
    imagee: str | None = None
    ports: list[Port] = []


class Spec(Struct):
    node_name: str | None = None
    containers: list[Box] | None = None
    zzz: int = 0


@resource("v1", kind="Pod")
class Misspelt(Resource):
    spec: Spec


class Tree(Struct):
    children: "list[Tree]" = []
    counts: dict[str, Port] = {}
    conditions: list[Condition] = []


@resource("example.com/v1")
class Forest(Resource):
    spec: Tree


def test_each_misspelt_field_is_named_with_the_nearest_real_one(published):
    image, host_ip, unlike = unknown_fields(Misspelt, published("v1", "Pod"))
    assert image == (
        "Misspelt declares spec.containers[].imagee, which the server's schema lacks;"
        " the nearest name is image"
    )
    assert "spec.containers[].ports[].hostIp," in host_ip
    assert 'msgspec.field(name="hostIP")' in host_ip
    assert "spec.zzz," in unlike
    assert "the names there are activeDeadlineSeconds, " in unlike


def test_recursive_and_complete_models(published):
    assert unknown_fields(Pod, published("v1", "Pod")) == []
    schema = published("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    assert unknown_fields(CustomResourceDefinition, schema) == []
    assert unknown_fields(Forest, Schema.OPEN) == []
    tree = record(
        children=array({"type": "object", **OPEN}),
        counts={"type": "object", "additionalProperties": {"type": "object"}},
        conditions=array(record(type=STRING, status=STRING)),
    )
    assert unknown_fields(Forest, Schema.of_crd(record(spec=tree))) == [
        "Forest declares spec.counts.*.hostIp, which the server's schema lacks"
    ]
