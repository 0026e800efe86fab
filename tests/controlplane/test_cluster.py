import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import astuple

import pytest

from kubekin import ApiError, Kind, KubekinError, Resource, Struct, resource
from kubekin._controlplane.connection import Connection
from kubekin._controlplane.kubeconfig import Access
from kubekin._errors import KindNotServedError
from kubekin._model.meta import ObjectMeta
from kubekin.testing import Cluster
from kubekin.testing._sweep import sweep

RawConfigMap = Kind("v1", "ConfigMap")
Namespace = Kind("v1", "Namespace")
OPERATOR = {"User-Agent": "kubekin/0 (test)"}


@resource("v1")
class ConfigMap(Resource):
    data: dict[str, str] | None = None


class PodStatus(Struct):
    phase: str | None = None
    message: str | None = None


@resource("v1")
class Pod(Resource):
    status: PodStatus | None = None


def raw(kind, name="a", *, meta=None, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, **(meta or {})}, **fields}


def pod(**spec):
    return raw("Pod", spec={"containers": [{"name": "main", "image": "none"}], **spec})


def crd(group, *fields, plural="things"):
    properties = {name: {"type": "string"} for name in fields}
    schema = {"openAPIV3Schema": {"type": "object", "properties": properties}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Thing", "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture
def group(cluster):
    name = f"{cluster.namespace}.kubekin.dev"
    yield name
    for plural in ("things", "rivals"):
        cluster.delete(
            Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition"), f"{plural}.{name}"
        )


def test_a_model_gives_models_and_a_kind_gives_whole_dicts(cluster, namespace):
    applied = cluster.apply(ConfigMap(metadata=ObjectMeta(name="a"), data={"k": "v"}))
    assert (applied.metadata.namespace, applied.data) == (namespace, {"k": "v"})
    assert cluster.list(ConfigMap) == [cluster.get(ConfigMap, "a")] == [applied]
    whole = cluster.get(RawConfigMap, "a")
    assert cluster.list(RawConfigMap) == [whole]
    assert [each["manager"] for each in whole["metadata"]["managedFields"]] == ["test"]
    assert whole["metadata"]["resourceVersion"]


def test_lists_are_limited_by_namespace_and_labels(cluster, namespace):
    other = cluster.new_namespace(prefix="other")
    cluster.create(raw("ConfigMap", "here", meta={"labels": {"of": namespace}}))
    cluster.create(
        raw("ConfigMap", "there", meta={"labels": {"of": namespace}, "namespace": other})
    )
    cluster.create(raw("ConfigMap", "unlabelled"))

    def names(**options):
        return sorted(each.metadata.name for each in cluster.list(ConfigMap, **options))

    assert names() == ["here", "unlabelled"]
    assert names(namespace=other) == ["there"]
    assert names(labels="!of") == ["unlabelled"]
    assert names(namespace="*", labels={"of": namespace}) == ["here", "there"]
    assert cluster.get(Namespace, other)["metadata"]["name"].startswith("other-")


def test_require_names_a_miss_and_wait_outlasts_it(cluster, namespace):
    with pytest.raises(KubekinError, match=f"^there is no ConfigMap {namespace}/a$"):
        cluster.require(ConfigMap, "a")
    with pytest.raises(LookupError, match=r"^there is no Namespace none$"):
        cluster.require(Namespace, "none")

    def made_after_the_first_look():
        try:
            return cluster.require(ConfigMap, "a").data
        finally:
            cluster.apply(raw("ConfigMap", data={"k": "v"}))

    assert cluster.wait(made_after_the_first_look) == {"k": "v"}


def test_patch_and_delete(cluster):
    cluster.apply(raw("ConfigMap", data={"a": "1", "b": "1"}))
    assert cluster.patch(ConfigMap, "a", {"data": {"a": None, "b": "2"}}).data == {"b": "2"}
    cluster.delete(ConfigMap, "a")
    cluster.delete(ConfigMap, "a")
    assert cluster.get(ConfigMap, "a") is None


def test_status_is_the_tests_to_set(cluster):
    cluster.apply(pod())
    assert cluster.patch_status(Pod, "a", {"phase": "Running"}).status.phase == "Running"
    claim = Pod(metadata=ObjectMeta(name="a"), status=PodStatus(message="applied"))
    assert cluster.apply_status(claim).status == PodStatus(phase="Running", message="applied")


def test_a_status_that_the_server_would_ignore_is_refused(cluster):
    cluster.apply(pod())
    for status in ({"phase": "Running"}, PodStatus(phase="Running")):
        with pytest.raises(KubekinError, match='takes what goes under "status"'):
            cluster.patch_status(Pod, "a", {"status": status})
        with pytest.raises(KubekinError, match="give what goes under it to patch_status"):
            cluster.patch(Pod, "a", {"metadata": {"labels": {"a": "b"}}, "status": status})
    assert not cluster.get(Pod, "a").metadata.labels


def test_a_status_that_is_no_subresource_is_patched_as_any_field(cluster, group):
    cluster.install_crds(crd(group, "status"))
    kind = Kind(f"{group}/v1", "Thing")
    cluster.apply(raw("Thing", apiVersion=kind.api_version))
    assert cluster.patch(kind, "a", {"status": "fine"})["status"] == "fine"


def test_refusals_and_mistakes_name_their_cause(cluster):
    cluster.apply(raw("ConfigMap", data={"a": "1"}))
    with pytest.raises(ApiError) as caught:
        cluster.apply(raw("ConfigMap", data={"a": "2"}), manager="other", force=False)
    error = caught.value
    assert (error.status, error.reason, error.causes) == (
        409,
        "Conflict",
        ("FieldManagerConflict",),
    )
    with pytest.raises(KindNotServedError, match="Nothing"):
        cluster.get(Kind("v1", "Nothing"), "a")
    with pytest.raises(KubekinError, match="apiVersion and kind"):
        cluster.apply({"metadata": {"name": "a"}})


def test_an_odd_name_never_means_another_object_or_the_collection(cluster):
    cluster.apply(raw("ConfigMap"))
    cluster.delete(ConfigMap, "a?x=1")
    for name in ("", None, ".", "..", "a/"):
        with pytest.raises(KubekinError, match="is not the name of a ConfigMap"):
            cluster.delete(ConfigMap, name)
    assert cluster.get(ConfigMap, "a")


def test_threads_can_share_it(cluster):
    names = [f"n{number:02}" for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        applied = pool.map(lambda name: cluster.apply(raw("ConfigMap", name)), names)
    assert [each["metadata"]["name"] for each in applied] == names


def test_an_installed_crd_is_described_usable_and_collected(cluster, group):
    for fields in (["old"], ["old", "new"]):
        cluster.install_crds(crd(group, *fields))
        schemas = cluster.request("GET", f"/openapi/v3/apis/{group}/v1")["components"]["schemas"]
        [schema] = [each for name, each in schemas.items() if name.endswith(".Thing")]
        assert set(fields) <= set(schema["properties"])
    named = {"apiVersion": f"{group}/v1", "kind": "Thing"}
    owner = cluster.apply(named | {"metadata": {"name": "a"}, "new": "1"})
    reference = named | {"name": "a", "uid": owner["metadata"]["uid"]}
    cluster.apply(raw("ConfigMap", meta={"ownerReferences": [reference]}))
    cluster.delete(Kind(f"{group}/v1", "Thing"), "a")
    cluster.wait(lambda: cluster.get(ConfigMap, "a") is None)

    with pytest.raises(KubekinError, match=r"rivals.* is refused: .*already in use"):
        cluster.install_crds(crd(group, plural="rivals"))


def test_wait_gives_the_value_or_says_what_it_waited_for(cluster):
    values = [{"a": 5}, {"a": 0}, {}, None]
    assert cluster.wait(lambda: values.pop()["a"]) == 5
    with pytest.raises(
        TimeoutError, match=r"list\(ConfigMap\).*test_cluster.py:\d+.*returned \[\]"
    ):
        cluster.wait(lambda: cluster.list(ConfigMap), timeout=0)
    with pytest.raises(TimeoutError, match="raised AttributeError"):
        cluster.wait(lambda: cluster.get(ConfigMap, "a").data, timeout=0)
    with pytest.raises(ApiError):
        cluster.wait(lambda: cluster.patch(ConfigMap, "a", {}))


def test_events_are_found_by_their_object(cluster, namespace):
    for name in "ab":
        about = {"kind": "ConfigMap", "name": name, "namespace": namespace}
        cluster.create(raw("Event", f"about-{name}", involvedObject=about, reason=name.upper()))
    assert [event.reason for event in cluster.events()] == ["A", "B"]
    assert [event.reason for event in cluster.events("b")] == ["B"]


def test_an_account_may_do_exactly_what_was_last_granted(cluster):
    def listing(plural):
        return [{"apiGroups": [""], "resources": [plural], "verbs": ["list"]}]

    account = cluster.new_account(listing("pods"))
    with closing(Connection(Access.read(account.kubeconfig))) as connection:

        def statuses():
            return [connection.send("GET", f"/api/v1/{each}").status for each in ("pods", "nodes")]

        assert statuses() == [200, 403]
        account.grant(listing("nodes"))
        assert statuses() == [403, 200]
        account.grant([])
        assert statuses() == [403, 403]


def test_writes_are_the_operators_since_the_cluster_was_made(control_plane, cluster, namespace):
    path = f"/api/v1/namespaces/{namespace}/pods"
    cluster.request("POST", path, pod(), params={"dryRun": "All"}, headers=OPERATOR)
    cluster.request("POST", path, pod(), headers=OPERATOR)
    cluster.request("GET", path, headers=OPERATOR)
    cluster.apply(raw("ConfigMap"))
    later = Cluster(control_plane)
    cluster.request("PATCH", f"{path}/a/status", {}, headers=OPERATOR)
    cluster.request("PATCH", f"/api/v1/namespaces/{namespace}", {}, headers=OPERATOR)
    with pytest.raises(ApiError):
        cluster.request("DELETE", f"{path}/b", headers=OPERATOR)

    assert list(map(astuple, cluster.writes())) == [
        ("create", "pods", "", namespace, "a", 201),
        ("patch", "pods", "status", namespace, "a", 200),
        ("patch", "namespaces", "", "", namespace, 200),
        ("delete", "pods", "", namespace, "b", 404),
    ]
    assert later.writes() == cluster.writes()[1:]


def test_a_deleted_namespace_goes_with_all_that_it_holds(cluster):
    doomed = cluster.new_namespace()
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    cluster.apply(raw("PersistentVolumeClaim", meta={"namespace": doomed}, spec=spec))
    cluster.apply(raw("ConfigMap", meta={"namespace": doomed}))
    cluster.delete(
        Kind("v1", "PersistentVolumeClaim"), "a", namespace=doomed
    )  # It has a finalizer.
    cluster.delete(Namespace, doomed)
    cluster.wait(lambda: cluster.get(Namespace, doomed) is None, timeout=60)


def test_a_sweep_leaves_nothing_of_its_namespaces_and_touches_no_other(control_plane, cluster):
    ended = Cluster(control_plane)
    ended.namespace = ended.new_namespace()
    ended.apply(raw("ConfigMap", meta={"finalizers": ["kubekin.dev/stuck"]}))
    ended.apply(raw("Service", spec={"ports": [{"port": 80}]}))
    ended.apply(pod(nodeName="absent"))
    ended.apply(raw("ConfigMap", meta={"namespace": cluster.namespace}))
    sweep(ended)
    for kind in (ConfigMap, Pod, Kind("v1", "Service")):
        assert ended.list(kind) == []
    assert cluster.get(Namespace, ended.namespace) is None
    assert cluster.get(ConfigMap, "a")


def test_the_pytest_plugin_imports_nothing_heavy():
    script = "import sys, kubekin.testing._plugin; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "kubekin.testing._plugin" in loaded
    assert not loaded & {"aiohttp", "cryptography", "rattler", "kubekin._controlplane"}
