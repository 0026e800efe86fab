"""The API server's behaviour that kubekin relies on. A new Kubernetes shows here what moved."""

import json
import os
import ssl
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPSConnection
from pathlib import Path

import msgspec
import pytest
import yaml

from kubekin import ApiError, Kind
from kubekin._controlplane.cluster import APPLY
from kubekin._controlplane.connection import Connection
from kubekin._controlplane.kubeconfig import Access
from kubekin.testing import Cluster, ControlPlane

ClusterRole = Kind("rbac.authorization.k8s.io/v1", "ClusterRole")
ConfigMap = Kind("v1", "ConfigMap")
Deployment = Kind("apps/v1", "Deployment")
Ingress = Kind("networking.k8s.io/v1", "Ingress")
Lease = Kind("coordination.k8s.io/v1", "Lease")
Secret = Kind("v1", "Secret")
Service = Kind("v1", "Service")
ServiceAccount = Kind("v1", "ServiceAccount")
GROUP = "conformance.kubekin.dev"
Widget = Kind(f"{GROUP}/v1", "Widget")
Plain = Kind(f"{GROUP}/v1", "Plain")  # No status subresource.

FINALIZER = f"{GROUP}/hold"
STRING = {"type": "string"}


def definition(kind, *, subresource=True, size="integer"):
    entry = {"type": "object", "required": ["type"], "properties": {"type": STRING}}
    keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    status = {
        "phase": STRING,
        "atomic": {"type": "array", "items": entry},
        "keyed": {"type": "array", "items": entry, **keyed},
    }
    properties = {
        "spec": {"type": "object", "properties": {"size": {"type": size}}},
        "status": {"type": "object", "properties": status},
    }
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
        "subresources": {"status": {}} if subresource else {},
    }
    plural = f"{kind.kind.lower()}s"
    names = {"kind": kind.kind, "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


@pytest.fixture(scope="module", autouse=True)
def _definitions(control_plane):
    Cluster(control_plane).install_crds(definition(Widget), definition(Plain, subresource=False))


@pytest.fixture(scope="module")
def spare_plane():
    """One that may be compacted and restarted. ConfigMaps bypass its watch cache."""
    with ControlPlane(apiserver_args=["--watch-cache-sizes=configmaps#0"]) as plane:
        yield plane


def make(kind, name="a", /, *, meta=None, **fields):
    metadata = {"name": name, **(meta or {})}
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **fields}


def deployment(*, app="a", container=None, meta=None, **spec):
    template = {
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": "main", "image": "none", **(container or {})}]},
    }
    spec |= {"selector": {"matchLabels": {"app": app}}, "template": template}
    return make(Deployment, meta=meta, spec=spec)


def ingress(**fields):
    backend = {"service": {"name": "a", "port": {"number": 80}}}
    return make(Ingress, spec={"defaultBackend": backend}, **fields)


def version(obj):
    return obj["metadata"]["resourceVersion"]


def uid(obj):
    return obj["metadata"]["uid"]


def entry(obj, manager="test"):
    [found] = [each for each in obj["metadata"]["managedFields"] if each["manager"] == manager]
    return found


def owned(obj, manager="test"):
    return entry(obj, manager)["fieldsV1"]


def owned_by(owner, **more):
    named = {key: owner[key] for key in ("apiVersion", "kind")}
    reference = {**named, "name": owner["metadata"]["name"], "uid": uid(owner), **more}
    return {"ownerReferences": [reference]}


def path_of(cluster, kind, name=None):
    return cluster._path(kind, None, name) if name else cluster._collection(kind, None)


def refusal(call, *args, **kwargs):
    with pytest.raises(ApiError) as caught:
        call(*args, **kwargs)
    return caught.value


def recreate(cluster, obj):
    cluster.delete(Kind(obj["apiVersion"], obj["kind"]), obj["metadata"]["name"])
    return cluster.apply(obj)


def watch(cluster, kind, query):
    """The HTTP status, and the events of one second."""
    with closing(Connection(Access.read(cluster.kubeconfig))) as connection:
        answer = connection.send(
            "GET", f"{path_of(cluster, kind)}?watch=1&timeoutSeconds=1&{query}"
        )
    lines = answer.body.splitlines() if answer.status == 200 else []
    return answer.status, [json.loads(line) for line in lines]


@contextmanager
def cluster_role(cluster, **meta):
    name = cluster.namespace
    yield cluster.apply(make(ClusterRole, name, meta=meta))
    cluster.delete(ClusterRole, name)


class TestChildren:
    def test_an_edit_or_removal_drops_the_field_from_our_set_but_keeps_our_time(self, cluster):
        before = cluster.apply(make(ConfigMap, data={"kept": "1", "edited": "1", "removed": "1"}))
        second = int(time.time())
        cluster.wait(lambda: int(time.time()) > second)  # The entry's time counts whole seconds.
        patch = {"data": {"edited": "2", "removed": None}}
        after = cluster.patch(ConfigMap, "a", patch, manager="other")
        assert owned(after) == {"f:data": {"f:kept": {}}}
        assert entry(after)["time"] == entry(before)["time"] < entry(after, "other")["time"]

    def test_scaling_drops_replicas_from_our_set(self, cluster):
        assert "f:replicas" in owned(cluster.apply(deployment(replicas=1)))["f:spec"]
        scale = path_of(cluster, Deployment, "a") + "/scale"
        cluster.request("PATCH", scale, {"spec": {"replicas": 2}})
        assert "f:replicas" not in owned(cluster.get(Deployment, "a"))["f:spec"]

    def test_a_normalised_value_stays_ours(self, cluster):
        live = cluster.apply(deployment(container={"resources": {"limits": {"cpu": "0.5"}}}))
        [container] = live["spec"]["template"]["spec"]["containers"]
        assert container["resources"]["limits"] == {"cpu": "500m"}
        containers = owned(live)["f:spec"]["f:template"]["f:spec"]["f:containers"]
        assert "f:cpu" in containers['k:{"name":"main"}']["f:resources"]["f:limits"]

    def test_list_keys_include_defaults(self, cluster):
        ports = [{"name": "tcp", "port": 53}, {"name": "udp", "port": 53, "protocol": "UDP"}]
        live = cluster.apply(make(Service, spec={"ports": ports}))
        assert set(owned(live)["f:spec"]["f:ports"]) == {
            'k:{"port":53,"protocol":"TCP"}',
            'k:{"port":53,"protocol":"UDP"}',
        }

    def test_reordering_a_keyed_list_leaves_our_set_alone(self, cluster):
        ports = [{"name": "a", "port": 1}, {"name": "b", "port": 2}]
        before = cluster.apply(make(Service, spec={"ports": ports}))
        after = cluster.patch(Service, "a", {"spec": {"ports": ports[::-1]}}, manager="other")
        assert [port["name"] for port in after["spec"]["ports"]] == ["b", "a"]
        assert owned(after) == owned(before)

    def test_a_second_apply_under_our_name_leaves_our_set_alone(self, cluster):
        before = cluster.apply(make(ConfigMap, data={"a": "1"}))
        after = cluster.apply(make(ConfigMap, data={"a": "2"}), force=False)
        assert (after["data"], owned(after)) == ({"a": "2"}, owned(before))

    def test_fields_that_others_added_survive_a_forced_apply(self, cluster):
        cluster.apply(make(ConfigMap, data={"ours": "1"}))
        cluster.patch(ConfigMap, "a", {"data": {"theirs": "1"}}, manager="other")
        live = cluster.apply(make(ConfigMap, data={"ours": "2"}), force=True)
        assert live["data"] == {"ours": "2", "theirs": "1"}

    def test_string_data_is_owned_as_such_so_edits_to_data_go_unseen(self, cluster):
        cluster.apply(make(Secret, stringData={"a": "1"}))
        live = cluster.patch(Secret, "a", {"data": {"a": "Mg=="}}, manager="other")
        assert live["data"] == {"a": "Mg=="}
        assert owned(live) == {"f:stringData": {"f:a": {}}}

    def test_a_deployments_annotations_are_copied_to_its_replica_sets(self, spare_plane):
        arguments = [f"--kubeconfig={spare_plane.kubeconfig}", "--controllers=deployment"]
        arguments += ["--secure-port=0", "--leader-elect=false"]
        program = spare_plane._programs.controller_manager
        spare_plane._group.start("deployment-controller", [program, *arguments])
        cluster = Cluster(spare_plane)
        cluster.apply(deployment(meta={"annotations": {"mark": "1"}, "labels": {"mark": "1"}}))
        [copy] = cluster.wait(lambda: cluster.list(Kind("apps/v1", "ReplicaSet")))
        spare_plane._group.stop("deployment-controller")
        assert copy["metadata"]["annotations"]["mark"] == "1"
        assert "mark" not in copy["metadata"]["labels"]

    def test_an_unforced_apply_takes_over_a_stranger_if_no_field_conflicts(self, cluster):
        theirs = cluster.create(make(ConfigMap, data={"theirs": "1"}), manager="other")
        live = cluster.apply(make(ConfigMap, data={"ours": "1"}), force=False)
        assert (uid(live), live["data"]) == (uid(theirs), {"ours": "1", "theirs": "1"})

    @pytest.mark.parametrize(
        "obj",
        [
            make(ConfigMap),
            make(Secret),
            make(ServiceAccount),
            make(Service, spec={"ports": [{"port": 80}]}),
            make(Widget),
            make(Lease),
            deployment(),
            ingress(),
        ],
        ids=lambda obj: obj["kind"],
    )
    def test_an_apply_at_version_one_is_an_atomic_create(self, cluster, obj):
        body = json.dumps(obj | {"metadata": {"name": "a", "resourceVersion": "1"}}).encode()
        path = path_of(cluster, Kind(obj["apiVersion"], obj["kind"]), "a")
        request = ("PATCH", f"{path}?fieldManager=test&force=true", body, {"Content-Type": APPLY})
        with closing(Connection(Access.read(cluster.kubeconfig))) as connection:
            assert [connection.send(*request).status for _ in range(2)] == [201, 409]

    def test_an_apply_at_version_zero_protects_nothing(self, cluster):
        cluster.create(make(ConfigMap, data={"a": "theirs"}), manager="other")
        live = cluster.apply(make(ConfigMap, meta={"resourceVersion": "0"}, data={"a": "ours"}))
        assert live["data"] == {"a": "ours"}

    def test_a_post_leaves_an_entry_that_conflicts_with_our_applies(self, cluster):
        cluster.create(make(ConfigMap, data={"a": "1", "b": "1"}))
        assert refusal(cluster.apply, make(ConfigMap, data={"a": "2"}), force=False).status == 409
        assert cluster.apply(make(ConfigMap, data={"a": "2"}))["data"] == {"a": "2", "b": "1"}

    @pytest.mark.parametrize("kind", [ConfigMap, Widget], ids=str)
    def test_an_apply_with_a_version_resurrects_a_deleted_object(self, cluster, kind):
        old = cluster.apply(make(kind))
        cluster.delete(kind, "a")
        assert uid(cluster.apply(make(kind, meta={"resourceVersion": version(old)}))) != uid(old)

    @pytest.mark.parametrize("kind", [ConfigMap, Widget], ids=str)
    def test_an_apply_with_a_uid_is_refused_once_the_object_is_gone(self, cluster, kind):
        stale = make(kind, meta={"uid": uid(cluster.apply(make(kind)))})
        cluster.delete(kind, "a")
        assert refusal(cluster.apply, stale).status == 409
        assert cluster.get(kind, "a") is None
        cluster.apply(make(kind))
        assert refusal(cluster.apply, stale).status == 422

    @pytest.mark.parametrize("kind", [ConfigMap, Widget], ids=str)
    def test_an_apply_with_a_uid_and_a_version_gives_409_however_it_is_stale(self, cluster, kind):
        old = cluster.apply(make(kind))
        guard = {"uid": uid(old), "resourceVersion": version(old)}
        stale = make(kind, meta={**guard, "labels": {"ours": "1"}})

        def outcome():
            error = refusal(cluster.apply, stale)
            return error.status, error.reason, "uid mismatch" in str(error)

        cluster.patch(kind, "a", {"metadata": {"labels": {"edited": "1"}}}, manager="other")
        assert outcome() == (409, "Conflict", False)
        cluster.delete(kind, "a")
        assert outcome() == (409, "Conflict", True)
        assert cluster.get(kind, "a") is None
        newcomer = cluster.apply(make(kind))
        assert outcome() == (409, "Conflict", False)
        assert cluster.get(kind, "a") == newcomer

    def test_a_field_that_the_crd_lacks_gives_500(self, cluster):
        error = refusal(cluster.apply, make(Widget, spec={"colour": "red"}))
        assert error.status == 500
        assert ".spec.colour: field not declared in schema" in str(error)

    def test_an_immutable_field_gives_422(self, cluster):
        cluster.apply(deployment(app="a"))
        error = refusal(cluster.apply, deployment(app="b"))
        assert error.status == 422
        assert "field is immutable" in str(error)

    def test_losing_our_label_looks_like_deletion_and_a_uid_does_not_guard_it(self, cluster):
        old = cluster.apply(make(ConfigMap, meta={"labels": {"ours": "1"}}))
        cluster.patch(ConfigMap, "a", {"metadata": {"labels": None}})
        _, events = watch(cluster, ConfigMap, f"labelSelector=ours&resourceVersion={version(old)}")
        assert [event["type"] for event in events] == ["DELETED"]

        path = path_of(cluster, ConfigMap, "a")
        both = {"uid": uid(old), "resourceVersion": version(old)}
        assert refusal(cluster.request, "DELETE", path, {"preconditions": both}).status == 409
        cluster.request("DELETE", path, {"preconditions": {"uid": uid(old)}})
        assert cluster.get(ConfigMap, "a") is None

    def test_an_apply_that_changes_nothing_keeps_the_version(self, cluster):
        obj = make(ConfigMap, data={"a": "1"})
        assert version(cluster.apply(obj)) == version(cluster.apply(obj))

    def test_removing_the_last_finalizer_returns_the_old_version(self, cluster):
        cluster.apply(make(ConfigMap, meta={"finalizers": [FINALIZER]}))
        cluster.delete(ConfigMap, "a")
        terminating = cluster.get(ConfigMap, "a")
        answer = cluster.patch(ConfigMap, "a", {"metadata": {"finalizers": None}})
        assert version(answer) == version(terminating)
        assert cluster.get(ConfigMap, "a") is None


class TestStatus:
    def test_a_custom_resources_status_ignores_the_uid_but_not_the_version(self, cluster):
        old = cluster.apply(make(Widget))
        new = recreate(cluster, make(Widget))
        status = {"phase": "stale"}
        versioned = make(Widget, meta={"resourceVersion": version(old)}, status=status)
        assert refusal(cluster.apply_status, versioned).status == 409
        live = cluster.apply_status(make(Widget, meta={"uid": uid(old)}, status=status))
        assert (uid(live), live["status"]) == (uid(new), status)

    def test_a_custom_resources_status_discards_annotations(self, cluster):
        cluster.apply(make(Widget))
        claim = make(Widget, meta={"annotations": {"a": "1"}}, status={"phase": "a"})
        assert "annotations" not in cluster.apply_status(claim)["metadata"]

    def test_a_built_in_kinds_status_may_keep_annotations(self, cluster):
        cluster.apply(ingress())
        claim = make(Ingress, meta={"annotations": {"a": "1"}})
        assert cluster.apply_status(claim)["metadata"]["annotations"] == {"a": "1"}

    def test_no_status_subresource_gives_the_same_404_as_no_object(self, cluster):
        cluster.apply(make(Plain))
        present = refusal(cluster.apply_status, make(Plain, status={"phase": "a"}))
        absent = refusal(cluster.apply_status, make(Widget, status={"phase": "a"}))
        assert (
            (present.status, present.reason) == (absent.status, absent.reason) == (404, "NotFound")
        )
        assert str(present).replace("plains", "widgets") == str(absent)

    def test_status_on_the_main_resource_raises_the_generation(self, cluster):
        cluster.apply(make(Plain))
        assert cluster.apply(make(Plain, status={"phase": "a"}))["metadata"]["generation"] == 2

    def test_an_atomic_list_conflicts_when_different_and_is_shared_when_equal(self, cluster):
        cluster.apply(make(Widget))
        theirs = make(Widget, status={"atomic": [{"type": "theirs"}]})
        cluster.apply_status(theirs, manager="other")
        ours = make(Widget, status={"atomic": [{"type": "ours"}]})
        assert refusal(cluster.apply_status, ours, force=False).status == 409
        live = cluster.apply_status(theirs, force=False)
        assert owned(live) == owned(live, "other") == {"f:status": {"f:atomic": {}}}

    def test_force_and_then_withdrawal_erases_anothers_atomic_list(self, cluster):
        cluster.apply(make(Widget))
        theirs = {"phase": "a", "atomic": [{"type": "theirs"}]}
        cluster.apply_status(make(Widget, status=theirs), manager="other")
        cluster.apply_status(make(Widget, status={"atomic": [{"type": "ours"}]}), force=True)
        assert cluster.apply_status(make(Widget))["status"] == {"phase": "a"}

    @pytest.mark.parametrize(("field", "left"), [("keyed", ["a", "b"]), ("atomic", ["b"])])
    def test_only_a_map_list_takes_two_writers(self, cluster, field, left):
        cluster.apply(make(Widget))
        for name in "ab":
            claim = make(Widget, status={field: [{"type": name}]})
            live = cluster.apply_status(claim, manager=name)
        assert [each["type"] for each in live["status"][field]] == left

    def test_a_routes_parents_are_an_atomic_list(self):
        folder = os.environ.get("KUBEKIN_UPSTREAM_CRDS") or pytest.skip("no upstream CRDs")
        path = Path(folder, "gateway-api", "gateway.networking.k8s.io_httproutes.yaml")
        schema = yaml.safe_load(path.read_bytes())["spec"]["versions"][0]["schema"]
        parents = schema["openAPIV3Schema"]["properties"]["status"]["properties"]["parents"]
        assert parents.get("x-kubernetes-list-type", "atomic") == "atomic"

    @pytest.mark.parametrize(
        ("field", "reference"), [("parents", "parentRef"), ("ancestors", "ancestorRef")]
    )
    def test_a_list_of_parents_or_ancestors_cannot_be_keyed(self, cluster, field, reference):
        """A reference tells the entries apart, so they are atomic in every route and policy."""
        fields = {reference: {"type": "object"}, "controllerName": STRING}
        entries = {"type": "object", "required": [*fields], "properties": fields}
        listed = {"type": "array", "items": entries}
        crd = definition(Kind(f"{GROUP}/v1", "Attached"))
        root = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        root["properties"]["status"]["properties"][field] = listed
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?dryRun=All"
        cluster.request("POST", path, crd)
        listed |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [*fields]}
        error = refusal(cluster.request, "POST", path, crd)
        assert error.status == 422
        assert "must be a scalar type" in str(error)

    def test_an_empty_apply_withdraws_from_an_ingress(self, cluster):
        cluster.apply(ingress())
        status = {"loadBalancer": {"ingress": [{"hostname": "a.example.com"}]}}
        assert cluster.apply_status(make(Ingress, status=status))["status"] == status
        assert cluster.apply_status(make(Ingress))["status"] == {"loadBalancer": {}}

    def test_an_empty_apply_cannot_empty_a_custom_resources_status(self, cluster):
        cluster.apply(make(Widget))
        cluster.apply_status(make(Widget, status={"phase": "a"}))
        error = refusal(cluster.apply_status, make(Widget, status={}))
        assert error.status == 422
        assert 'status: Invalid value: "null"' in str(error)

    def test_an_apply_without_a_status_key_can(self, cluster):
        cluster.apply(make(Widget))
        cluster.apply_status(make(Widget, status={"phase": "a"}))
        assert "status" not in cluster.apply_status(make(Widget))

    def test_a_manager_name_may_have_128_bytes(self, cluster):
        assert entry(cluster.apply(make(ConfigMap, data={"a": "1"}), manager="m" * 128), "m" * 128)
        assert refusal(cluster.apply, make(ConfigMap), manager="m" * 127 + "é").status == 422


class TestDeletion:
    def test_an_owner_in_another_namespace_gets_its_child_deleted_at_once(self, cluster):
        owner = cluster.apply(make(ConfigMap, "owner"))
        elsewhere = cluster.new_namespace()
        cluster.apply(make(ConfigMap, meta={"namespace": elsewhere, **owned_by(owner)}))
        cluster.wait(lambda: cluster.get(ConfigMap, "a", namespace=elsewhere) is None)
        assert cluster.get(ConfigMap, "owner") == owner

    def test_a_cluster_scoped_child_outlives_a_namespaced_owner(self, cluster):
        owner = cluster.apply(make(ConfigMap, "owner"))
        cluster.apply(make(ConfigMap, "sibling", meta=owned_by(owner)))
        with cluster_role(cluster, **owned_by(owner)) as child:
            cluster.delete(ConfigMap, "owner")
            cluster.wait(lambda: cluster.get(ConfigMap, "sibling") is None)
            name = child["metadata"]["name"]
            event, *_ = cluster.wait(lambda: cluster.events(name, namespace="*"))
            assert event.reason == "OwnerRefInvalidNamespace"
            assert cluster.get(ClusterRole, name) == child

    def test_an_apply_silently_fails_to_remove_a_shared_finalizer(self, cluster):
        for manager in ("test", "other"):
            cluster.apply(make(ConfigMap, meta={"finalizers": [FINALIZER]}), manager=manager)
        assert cluster.apply(make(ConfigMap))["metadata"]["finalizers"] == [FINALIZER]

    def test_a_repeated_apply_that_removes_a_finalizer_recreates_the_object(self, cluster):
        old = cluster.apply(make(ConfigMap, meta={"finalizers": [FINALIZER]}))
        cluster.delete(ConfigMap, "a")
        cluster.apply(make(ConfigMap))
        assert cluster.get(ConfigMap, "a") is None
        assert uid(cluster.apply(make(ConfigMap))) != uid(old)

    def test_a_finalizer_cannot_be_added_during_deletion(self, cluster):
        cluster.apply(make(ConfigMap, meta={"finalizers": [FINALIZER]}), manager="other")
        cluster.delete(ConfigMap, "a")
        late = make(ConfigMap, meta={"finalizers": [f"{GROUP}/late"]})
        assert refusal(cluster.apply, late).status == 422

    def test_foreground_deletion_removes_children_before_our_finalizer_ends(self, cluster):
        owner = cluster.apply(make(Widget, meta={"finalizers": [FINALIZER]}))
        cluster.apply(make(ConfigMap, meta=owned_by(owner, blockOwnerDeletion=True)))
        cluster.delete(Widget, "a", propagation="Foreground")
        cluster.wait(lambda: cluster.get(ConfigMap, "a") is None)
        assert FINALIZER in cluster.get(Widget, "a")["metadata"]["finalizers"]

    def test_orphaning_strips_the_reference_only_and_restoring_it_is_fatal(self, cluster):
        owner = cluster.apply(make(ConfigMap, "owner"))
        child = make(ConfigMap, meta={"labels": {"ours": "1"}, **owned_by(owner)})
        cluster.apply(child)
        cluster.delete(ConfigMap, "owner", propagation="Orphan")
        cluster.wait(lambda: cluster.get(ConfigMap, "owner") is None)
        metadata = cluster.get(ConfigMap, "a")["metadata"]
        assert (metadata.get("ownerReferences"), metadata["labels"]) == (None, {"ours": "1"})
        cluster.apply(child)
        cluster.wait(lambda: cluster.get(ConfigMap, "a") is None)


class TestWatchesAndLeases:
    def test_a_streaming_list_fails_inside_the_stream_on_this_etcd(self, cluster):
        query = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true"
        status, [event] = watch(cluster, ConfigMap, query)
        assert (status, event["type"], event["object"]["code"]) == (200, "ERROR", 500)

    def test_an_expired_version_is_an_error_event_inside_http_200(self, spare_plane):
        cluster = Cluster(spare_plane)
        old, _, new = (cluster.apply(make(ConfigMap, data={"n": n})) for n in "123")
        ask_etcd(spare_plane, "kv/compaction", revision=version(new), physical=True)
        status, [event] = watch(cluster, ConfigMap, f"resourceVersion={version(old)}")
        assert (status, event["type"], event["object"]["code"]) == (200, "ERROR", 410)

    def test_after_a_restart_a_custom_resources_watch_gives_429_until_its_cache_is_loaded(
        self, spare_plane, monkeypatch
    ):
        # The first request starts the loading, so the garbage collector must not get in first.
        programs = spare_plane._programs._replace(controller_manager=None)
        monkeypatch.setattr(spare_plane, "_programs", programs)
        cluster = Cluster(spare_plane)
        cluster.install_crds(definition(Widget, size="string"))
        for name in "abcdefgh":
            cluster.apply(make(Widget, name, spec={"size": "x" * 1_000_000}))
        spare_plane.restart_apiserver()
        assert watch(cluster, Widget, "resourceVersion=1") == (429, [])
        [event] = cluster.wait(lambda: watch(cluster, Widget, "resourceVersion=1")[1])
        assert (event["type"], event["object"]["code"]) == ("ERROR", 410)

    def test_a_list_may_hold_an_item_that_no_longer_fits_its_schema(self, cluster):
        drifted = Kind(f"{GROUP}/v1", "Drifted")
        cluster.install_crds(definition(drifted, size="string"))
        cluster.apply(make(drifted, "old", spec={"size": "large"}))
        cluster.install_crds(definition(drifted))

        def applied():
            with suppress(ApiError):
                return cluster.apply(make(drifted, "new", spec={"size": 1}))

        cluster.wait(applied)
        assert [item["spec"]["size"] for item in cluster.list(drifted)] == [1, "large"]
        with pytest.raises(msgspec.ValidationError):
            msgspec.convert([item["spec"] for item in cluster.list(drifted)], list[dict[str, int]])

    def test_a_lease_fences_nothing_but_a_version_does(self, cluster):
        cluster.apply(make(Lease, spec={"holderIdentity": "deposed"}))
        seen = cluster.apply(make(ConfigMap, data={"by": "deposed"}))
        cluster.apply(make(Lease, spec={"holderIdentity": "successor"}))
        cluster.apply(make(ConfigMap, data={"by": "successor"}))
        guarded = make(ConfigMap, meta={"resourceVersion": version(seen)}, data={"by": "deposed"})
        assert refusal(cluster.apply, guarded).status == 409
        assert cluster.apply(make(ConfigMap, data={"by": "deposed"}))["data"] == {"by": "deposed"}


def ask_etcd(plane, method, **body):
    credentials = plane._files.credentials
    tls = ssl.create_default_context(cafile=credentials / "etcd-ca.crt")
    tls.load_cert_chain(credentials / "etcd.crt", credentials / "etcd.key")
    with closing(HTTPSConnection("127.0.0.1", plane._etcd_port, context=tls)) as connection:
        connection.request("POST", f"/v3/{method}", json.dumps(body))
        response = connection.getresponse()
        assert response.status == 200, response.read()
