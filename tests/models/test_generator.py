import io
import keyword
import sys
from datetime import datetime
from typing import Any, get_type_hints

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubekin._cli.main import main
from kubekin._codegen.modules import user_module
from kubekin._codegen.sources import from_crds
from kubekin._codegen.words import field_name, singular
from kubekin._manifests.crds import crd_for
from kubekin._model.kinds import info_of
from kubekin._model.wire import to_wire
from kubekin._yaml import dump_documents
from kubekin.models.meta_v1 import Condition, ObjectMeta
from models.support import (
    INTEGER,
    STRING,
    array,
    assert_lint_free,
    assert_survives,
    crd,
    imported,
    kinds_in,
    record,
    round_trip,
)

OPEN = {"x-kubernetes-preserve-unknown-fields": True}
TIME = {**STRING, "format": "date-time"}
CONDITION = record(
    *("type", "status", "reason", "message", "lastTransitionTime"),
    **dict.fromkeys(("type", "status", "reason", "message"), STRING),
    observedGeneration=INTEGER,
    lastTransitionTime=TIME,
)
WIDGET = record(
    spec=record(
        "name",
        name={**STRING, "minLength": 1},
        mode={**STRING, "enum": ["a"], "default": "a"},
        port={"x-kubernetes-int-or-string": True},
        key={**STRING, "format": "byte"},
        since=TIME,
        free={"type": "object", **OPEN},
        anything=OPEN,
        gaps=array({**INTEGER, "nullable": True}),
        parts=array(record("id", "tags", "size", id=STRING, tags=array(STRING), size=INTEGER)),
        inner={**record(spec=record("a", a=STRING)), "x-kubernetes-embedded-resource": True},
    ),
    status=record("ready", ready={"type": "boolean"}, conditions=array(CONDITION)),
)
ODD_NAMES = [
    *("list", "dict", "str", "int", "bool", "bytes", "float", "type", "field", "datetime", "set"),
    *("msgspec", "builtins", "meta_v1", "metaV1", "self", "from", "None", "Any", "Struct", "match"),
    *("__class__", "__init__", "_private", "fooBar", "foo_bar", "foo-bar", "FooBar", "9lives"),
    *("$ref", "{0}", "%s", "größe", "名前", "a b", "x'); raise SystemExit #", "l", "O", "metadata"),
    *("veryLongName" * n for n in (3, 5, 9)),
    *("veryLongID" * n for n in (3, 5, 11)),
]


def generated(*crds):
    return user_module(from_crds(("crd.yaml", each) for each in crds))


def run(capsys, *arguments):
    code = main(["models", *map(str, arguments)])
    return code, *capsys.readouterr()


@pytest.mark.parametrize(
    ("wire", "name"),
    {
        "clusterIP": "cluster_ip",
        "externalIPs": "external_ips",
        "nonResourceURLs": "non_resource_urls",
        "targetCPUUtilization": "target_cpu_utilization",
        "openAPIV3Schema": "open_api_v3_schema",
        "preferIPv6": "prefer_ipv6",
        "sha256Sum": "sha256_sum",
        "HTTP2Port": "http2_port",
        "$ref": "ref",
        "continue": "continue_",
        "x-kubernetes-list-type": "x_kubernetes_list_type",
    }.items(),
)
def test_field_names(wire, name):
    assert field_name(wire) == name


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text())
def test_any_text_gives_a_public_identifier(text):
    name = field_name(text)
    assert name.isascii() and name.isidentifier() and name[0].isalpha()
    assert not keyword.iskeyword(name)


def test_singulars():
    words = "policies addresses matches statuses status tls caches rules IPs"
    expected = "policy address match status status tls cache rule IP"
    assert [singular(word) for word in words.split()] == expected.split()


def test_types_and_defaults(tmp_path):
    module = imported(generated(crd(WIDGET)), tmp_path)
    assert get_type_hints(module.WidgetSpec) == {
        "name": str,
        "mode": str | None,
        "port": int | str | None,
        "key": bytes | None,
        "since": datetime | None,
        "free": dict[str, Any] | None,
        "anything": Any,
        "gaps": list[int | None] | None,
        "parts": list[module.Part] | None,
        "inner": module.Inner | None,
    }
    assert get_type_hints(module.WidgetStatus)["conditions"] == list[Condition] | None
    assert module.Inner(api_version="v1", kind="A").metadata == ObjectMeta()
    assert to_wire(module.Widget()) == {}
    part = {"id": "", "tags": [], "size": 0}
    assert to_wire(module.Part(**part)) == part
    with pytest.raises(TypeError, match="id"):
        module.Part(tags=[], size=0)


def test_a_crd_made_from_a_model_keeps_the_keys_of_its_lists(tmp_path):
    def keyed(entry, *keys, **more):
        marks = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)}
        return array(entry) | marks | more

    odd = "x'); raise SystemExit # {0} %s"
    port = record("port", port=INTEGER, protocol={**STRING, "default": "TCP"})
    lists = {
        "parts": keyed(record("id", odd, id=STRING, **{odd: STRING}), "id", odd, maxItems=1),
        "conditions": keyed(CONDITION, "type", maxItems=8),
        "veryLongID" * 4: keyed(record("id", id=STRING), "id"),
        "ports": keyed(port, "port", "protocol"),
    }
    root = record(spec=record("parts", annotated=record(a=STRING), **lists))
    model = imported(generated(crd(root)), tmp_path).Widget
    schema = crd_for(model)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    made = schema["properties"]["spec"]["properties"]
    assert [
        (made[n].get("x-kubernetes-list-map-keys"), made[n].get("maxItems")) for n in lists
    ] == [
        (["id", odd], 1),
        (["type"], 8),
        (["id"], None),
        (None, None),  # the model has lost the default that this key would need
    ]
    over_the_limit = {"spec": {"parts": [{"id": "a", odd: ""}, {"id": "b", odd: ""}]}}
    assert round_trip(over_the_limit, model) == over_the_limit
    assert_lint_free(tmp_path)


def test_a_required_spec_that_may_be_empty_is_sent(tmp_path):
    module = imported(generated(crd(record("spec", spec=record(a=STRING)))), tmp_path)
    assert to_wire(module.Widget(spec=module.WidgetSpec())) == {"spec": {}}


def test_a_kind_without_a_schema_keeps_its_spec_and_status(tmp_path):
    module = imported(generated(crd({"type": "object", **OPEN})), tmp_path)
    obj = {"spec": {"a": [1]}, "status": {"b": 2}}
    assert round_trip(obj, module.Widget) == obj


def test_odd_names_stay_text_and_the_output_is_clean(tmp_path):
    flag = {"type": "boolean"}
    scalars = record(
        **dict.fromkeys(ODD_NAMES, array(STRING)),
        zTime=TIME,
        zMap={"type": "object", "additionalProperties": {**STRING, "format": "byte"}},
        zRest=array(CONDITION),
    )
    records = record(*ODD_NAMES[::2], **{name: record(**{name: flag}) for name in ODD_NAMES})
    unnameable = ['a"b', "a\\b", 'a\n"""\nraise SystemExit']
    spec = record(scalars=scalars, records=records, bad=record(**dict.fromkeys(unnameable, flag)))
    spec["description"] = '"""\nraise SystemExit'
    text = generated(crd(record(spec=spec)), crd(WIDGET, kind="None"), crd(WIDGET, kind="Struct"))
    models = kinds_in(imported(text, tmp_path))

    obj = {
        "spec": {
            "scalars": {name: [name] for name in ODD_NAMES} | {"zMap": {"k": "/w=="}, "zRest": []},
            "records": {name: {name: True} for name in ODD_NAMES},
            "bad": dict.fromkeys(unnameable, True),
        }
    }
    assert round_trip(obj, models["example.com/v1", "Widget"]) == obj
    assert {kind for _, kind in models} == {"Widget", "None", "Struct"}
    assert_lint_free(tmp_path)


def test_names_are_short_and_one_shape_is_one_class(tmp_path):
    ref = record(name=STRING)
    spec = record(
        listeners=array(record(port=INTEGER, tls=record(secretRef=ref))),
        tls=record(mode=STRING),
        configRef=ref,
    )
    root = record(spec=spec, status=record(listeners=array(record(ready=STRING))))
    module = imported(generated(crd(root)), tmp_path)
    assert module.__all__ == [
        *("ConfigRef", "Listener", "ListenerTls", "SecretRef", "StatusListener", "Tls"),
        *("Widget", "WidgetSpec", "WidgetStatus"),
    ]
    assert module.SecretRef is module.ConfigRef


def test_the_order_of_the_input_changes_nothing(tmp_path):
    def backwards(value):
        if isinstance(value, dict):
            return {key: backwards(value[key]) for key in reversed(value)}
        return value

    one, other = crd(WIDGET, group="net.acme.io"), crd(WIDGET, group="example.com")
    text = generated(one, other)
    assert generated(other, crd(backwards(WIDGET), group="net.acme.io"), other) == text
    module = imported(text, tmp_path)
    assert info_of(module.AcmeWidget).kind.kind == info_of(module.ExampleWidget).kind.kind


def test_the_preferred_version_is_taken():
    versions = ("v1beta1", "v2", "v10", "v11alpha1", "old")
    assert '"example.com/v10"' in generated(crd(WIDGET, versions=versions))


def test_files_folders_standard_input_and_the_cluster_agree(cluster, tmp_path, capsys, monkeypatch):
    definition = crd(WIDGET, group="generator.example.com")
    cluster.install_crds(definition)
    file = tmp_path / "crds" / "deep" / "widget.YML"
    file.parent.mkdir(parents=True)
    file.write_text(dump_documents([{"kind": "Namespace"}, definition]))
    (file.parent / "README.md").write_text("not: [yaml")
    listed = msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": [definition]})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(listed)))

    expected = (0, generated(definition), "")
    assert run(capsys, "-f", file) == expected
    assert run(capsys, "-f", tmp_path / "crds", "-f", file) == expected
    assert run(capsys, "-f", "-") == expected
    assert run(capsys, "generator.example.com/v1", "--kubeconfig", cluster.kubeconfig) == expected

    module = imported(expected[1], tmp_path)
    spec = module.WidgetSpec(name="n", key=b"\xff", port="web", gaps=[1, None], anything=[{}])
    cluster.apply(module.Widget(metadata=ObjectMeta(name="w"), spec=spec))
    stored = cluster.get(info_of(module.Widget).kind, "w")
    assert stored["spec"] == to_wire(spec) | {"mode": "a"}
    assert_survives(stored, module.Widget)


def test_a_built_in_group_from_the_cluster(cluster, tmp_path, capsys):
    code, text, _ = run(capsys, "batch/v1", "--kubeconfig", cluster.kubeconfig)
    assert code == 0
    assert imported(text, tmp_path).CronJob().spec.job_template.spec.template.spec.containers == []
    code, _, error = run(capsys, "absent.example.com/v1", "--kubeconfig", cluster.kubeconfig)
    assert (code, "shows no schemas for absent.example.com/v1" in error) == (2, True)


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([], "no CustomResourceDefinition is in"),
        (["text", [1], {"kind": "Pod"}], "no CustomResourceDefinition is in"),
        ([crd(WIDGET) | {"apiVersion": "apiextensions.k8s.io/v1beta1"}], "convert it to"),
        ([crd(WIDGET) | {"spec": {}}], "missing required field `group`"),
        ([crd(WIDGET, versions=())], "spec.versions is empty"),
        ([crd({"properties": []})], "Expected `object | null`, got `array`"),
        ([crd(WIDGET, group='a"\n')], "is not an API version"),
        ([crd(WIDGET, kind='W"')], "is not a plural"),
        ([crd(record(**{'a"': STRING}))], "no model can hold"),
        ([crd(WIDGET), crd(record())], "define Widget (example.com/v1) in two ways"),
    ],
)
def test_bad_files_get_one_line(tmp_path, capsys, documents, message):
    file = tmp_path / "crd.yaml"
    file.write_text(dump_documents(documents))
    code, output, error = run(capsys, "-f", file)
    assert (code, output, error.count("\n")) == (2, "", 1)
    assert message in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "is required"),
        (["-f", "absent.yaml"], "cannot read absent.yaml: No such file"),
        (["widget.yaml"], "a file goes after -f"),
        (["crds/widget.yaml"], "a file goes after -f"),
        (["v1", "-f", "x"], "not allowed with"),
    ],
)
def test_bad_arguments_get_one_line(capsys, arguments, message):
    code, output, error = run(capsys, *arguments)
    assert (code, output, error.count("\n")) == (2, "", 1)
    assert message in error
