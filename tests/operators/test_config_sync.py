"""The Config operator, with each replica in a process of its own."""

import pytest

from cli.support import kubekin
from engine.support import CONFIG_MAP, allow, config_map, manifest, names
from kubekin import Kind, Resource, resource
from kubekin._manifests.crds import crd_for
from kubekin._operator import defined_models
from kubekin.operators.config_sync import operator
from runtime.support import LEASE, POD, launcher, work

TARGET = "kubekin.operators.config_sync"
PATIENCE = 120  # outlasts a Lease, and a round of the garbage collector's discovery
CONFIG = Kind("examples.kubekin.dev/v1", "Config")
REPORT = Kind("examples.kubekin.dev/v1", "ConfigPodStatus")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
MAPS = {"version": "v1", "kind": "ConfigMap"}
SECRETS = {"group": "", "version": "v1", "kind": "Secret"}
LATE = {"group": "late.config-sync.test", "version": "v1", "kind": "Late"}
NEVER = {"group": "never.config-sync.test", "version": "v1", "kind": "Never"}


@resource("late.config-sync.test/v1", define=True)
class Late(Resource):
    pass


@resource("awaited.config-sync.test/v1", define=True)
class Awaited(Resource):
    pass


@pytest.fixture
def launch(cluster, tmp_path):
    cluster.install_crds(*map(crd_for, defined_models(operator)))
    with launcher(cluster, tmp_path) as launch:
        # Too long for a slow machine to lose, and yet a release that fails can be waited out.
        yield lambda *given, **options: launch(TARGET, *given, "--lease-duration=60", **options)


def configure(cluster, *kinds, name="config", namespace=None):
    spec = {"sync": {"syncOnly": list(kinds)}}
    return cluster.apply(manifest(CONFIG, name, namespace, spec=spec))["metadata"]


def by_pod(cluster):
    return cluster.get(CONFIG, "config").get("status", {}).get("byPod", [])


def reach(cluster, expected):
    """Wait until `byPod` holds, for each replica, this generation and these types of error."""

    def check():
        assert [
            (each["id"], (each["observedGeneration"], *(e["type"] for e in each.get("errors", ()))))
            for each in by_pod(cluster)
        ] == sorted(expected.items())
        return True

    cluster.wait(check, timeout=PATIENCE)


def cached(process, kind):
    return process.metric("kubekin_sync", kind=kind, status="active")


def await_all_maps(cluster, process):
    """The count is taken anew each time, since the control plane makes ConfigMaps too."""
    cluster.wait(
        lambda: cached(process, "ConfigMap") == len(cluster.list(CONFIG_MAP, namespace="*"))
    )


def outcomes(process):
    name = "kubekin_replica_objects"
    return [process.metric(name, kind="Config", status=each) for each in ("active", "error")]


def loads(process):
    return process.metric("controller_runtime_reconcile_total", controller="sync")


def test_one_status_replica_aggregates_at_a_time(cluster, launch):
    configure(cluster, MAPS)
    worker = launch("worker", "--operation=sync")
    cluster.wait(lambda: cluster.list(REPORT))
    assert "status" not in cluster.get(CONFIG, "config")
    assert names(cluster, LEASE) == []

    pair = [launch(name, "--operation=status") for name in ("x", "y")]
    reach(cluster, {"worker": (1,)})
    for each in pair:
        each.ready().says("leading|standing by")
    standby, leader = sorted(pair, key=lambda each: each.leads)
    assert standby.metric("controller_runtime_reconcile_total") == 0
    assert leader.metric("kubekin_cache_objects", kind="ConfigMap") is None
    leader.stop()
    for edit in (None, [{"id": "forged"}]):
        cluster.patch_status(CONFIG, "config", {"byPod": edit})
        reach(cluster, {"worker": (1,)})

    worker.stop()  # it has no Pod, so it takes its status objects with it
    assert cluster.list(REPORT) == []
    cluster.wait(lambda: "byPod" not in cluster.get(CONFIG, "config").get("status", {}))


def test_readiness_awaits_the_cache_and_kinds_come_and_go_alone(cluster, launch, relay):
    for number in range(50):
        cluster.apply(config_map(f"map-{number}"))
    configure(cluster, MAPS, SECRETS)
    with relay.hold(verb="list", resource="configmaps") as hold:
        replica = launch("one", kubeconfig=relay.kubeconfig)
        hold.wait(timeout=60)
        cluster.wait(lambda: "waiting for the watch of ConfigMap" in replica.get("/readyz")[1])
        assert (replica.get("/readyz")[0], replica.get("/healthz")[0]) == (503, 200)
        assert cluster.list(REPORT) == []
        cluster.delete(CONFIG_MAP, "map-0")
    assert cached(replica.ready(), "ConfigMap") >= 49
    await_all_maps(cluster, replica)

    def watched():
        return {each.resource for each in relay.watches} & {"configmaps", "secrets"}

    def pages():
        return sum((each.verb, each.resource) == ("list", "configmaps") for each in relay.requests)

    cluster.wait(lambda: watched() == {"configmaps", "secrets"})
    listed = pages()
    configure(cluster, NEVER, {"version": "v 1", "kind": "Bad"}, MAPS)
    reach(cluster, {"one": (2, "UnknownKind", "UnknownKind")})
    assert replica.get("/readyz")[0] == 200
    cluster.wait(lambda: watched() == {"configmaps"})
    assert cached(replica, "Secret") == 0
    await_all_maps(cluster, replica)
    assert pages() == listed

    cluster.delete(CONFIG, "config")
    cluster.wait(lambda: not watched() and not cluster.list(REPORT))
    assert (cached(replica, "ConfigMap"), outcomes(replica)) == (0, [0, 0])
    assert replica.metric("kubekin_watch_manager_intended_watch_gvk") == 0

    before = work(cluster)
    configure(cluster, MAPS, name="other")
    configure(cluster, MAPS, namespace=cluster.new_namespace())
    cluster.wait(lambda: replica.log.count("ignored: only") == 2)
    assert not watched()
    replica.stop()
    assert work(cluster) == before


def test_readiness_retries(cluster, launch):
    configure(cluster, NEVER)
    lenient, strict = launch("lenient"), launch("strict", "--readiness-retries=-1")
    twice = launch("twice", "--readiness-retries=2")
    lenient.ready()
    assert twice.ready().metric("controller_runtime_reconcile_errors_total") >= 3
    reach(cluster, dict.fromkeys(["lenient", "strict", "twice"], (1, "UnknownKind")))
    cluster.wait(lambda: strict.metric("controller_runtime_reconcile_errors_total") >= 4)
    status, text = strict.get("/readyz")
    assert status == 503
    assert "config is not loaded yet: group 'never.config-sync.test'" in text
    configure(cluster)
    strict.ready()


def test_a_replica_without_a_limit_on_retries_is_ready_once_the_kind_exists(cluster, launch):
    configure(cluster, {"group": "awaited.config-sync.test", "version": "v1", "kind": "Awaited"})
    strict = launch("strict", "--readiness-retries=-1")
    reach(cluster, {"strict": (1, "UnknownKind")})
    assert strict.get("/readyz")[0] == 503
    cluster.install_crds(crd_for(Awaited))
    reach(cluster, {"strict": (1,)})
    strict.ready()


def test_an_unknown_operation_is_fatal():
    result = kubekin("run", TARGET, "--operation=sync,audit")
    assert result.returncode == 2
    assert result.stderr == "kubekin: there is no operation 'audit': choose from status, sync\n"


# Last, because the garbage collector takes up to 30 s to learn of the CRDs.
def test_three_replicas_report_fail_lag_and_leave_separately(cluster, namespace, launch):
    allowed = ("configs", "configpodstatuses", "configmaps", "lates", "pods", "events")
    limited = cluster.new_account([allow(*allowed)])
    a = launch("op-0", pod=True)
    b = launch("op-1", "--operation=sync", pod=True)
    c = launch("op-2", "--operation=sync", pod=True, kubeconfig=limited.kubeconfig)
    everyone = ["op-0", "op-1", "op-2"]
    assert outcomes(a.ready()) == [0, 0]

    uid = configure(cluster, MAPS, MAPS)["uid"]
    reach(cluster, dict.fromkeys(everyone, (1,)))
    report = cluster.get(REPORT, f"op--0-{namespace.replace('-', '--')}-config")
    named = {"pod": "op-0", "name": "config", "namespace": namespace}
    marks = {f"status.kubekin.dev/{key}": value for key, value in named.items()}
    assert report["metadata"]["labels"] == report["metadata"]["annotations"] == marks
    pod = cluster.get(POD, "op-0")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "op-0", "uid": pod}
    assert report["metadata"]["ownerReferences"] == [owner]
    entry = {"id": "op-0", "operations": ["status", "sync"], "observedGeneration": 1}
    assert by_pod(cluster)[0] == report["status"] == {**entry, "configUID": uid}
    assert "finalizers" not in cluster.get(CONFIG, "config")["metadata"]

    # An unknown kind is one error, which clears by itself.
    cluster.apply(config_map("one"))
    configure(cluster, LATE, MAPS)
    reach(cluster, dict.fromkeys(everyone, (2, "UnknownKind")))
    assert all(word in by_pod(cluster)[0]["errors"][0]["message"] for word in LATE.values())
    await_all_maps(cluster, a)
    assert outcomes(a) == [0, 1]
    assert a.metric("kubekin_watch_manager_intended_watch_gvk") == 2
    assert a.metric("kubekin_watch_manager_watched_gvk") == 1
    cluster.install_crds(crd_for(Late))
    reach(cluster, dict.fromkeys(everyone, (2,)))
    assert outcomes(a) == [1, 0]

    # A replica restores its own status object, and the others do not notice.
    before, runs = len(work(cluster)), loads(b)
    cluster.delete(REPORT, report["metadata"]["name"])
    cluster.wait(lambda: cluster.get(REPORT, report["metadata"]["name"]))
    reach(cluster, dict.fromkeys(everyone, (2,)))
    assert loads(b) == runs
    since = [(w.verb, w.name) for w in work(cluster)[before:] if w.resource == "configpodstatuses"]
    assert since == [("create", report["metadata"]["name"])]

    configure(cluster, MAPS, SECRETS)
    reach(cluster, {"op-0": (3,), "op-1": (3,), "op-2": (3, "Forbidden")})

    b.pause()
    configure(cluster, MAPS)
    reach(cluster, {"op-0": (4,), "op-1": (3,), "op-2": (4,)})
    cluster.delete(CONFIG, "config")
    uid = configure(cluster, MAPS)["uid"]
    reach(cluster, {"op-0": (1,), "op-2": (1,)})
    b.resume()
    reach(cluster, dict.fromkeys(everyone, (1,)))
    assert {each["configUID"] for each in by_pod(cluster)} == {uid}
    await_all_maps(cluster, b)

    c.stop()
    assert len(cluster.list(REPORT)) == 3
    cluster.delete(POD, "op-2")
    reach(cluster, {"op-0": (1,), "op-1": (1,)})

    # Containers that restart in their Pods find nothing to write.
    before = work(cluster)
    a.stop()
    again = launch("op-0", pod=True).ready()
    cluster.wait(
        lambda: again.metric("controller_runtime_reconcile_total", controller="sync-status"),
        timeout=PATIENCE,
    )
    again.stop()
    assert work(cluster) == before
    cluster.delete(CRD, "lates.late.config-sync.test")
