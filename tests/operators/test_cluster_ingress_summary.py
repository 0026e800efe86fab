"""The OperatorStatus that sums up all ClusterIngresses."""

from datetime import timedelta

import pytest

from kubekin._cli.main import main
from kubekin.models.apps_v1 import Deployment
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.operators.cluster_ingress import OperatorStatus
from operators.cluster_ingress_support import (
    AVAILABLE,
    HEALTHY,
    INGRESS,
    IP,
    NO_ENDPOINTS,
    SUMMARY,
    SYNCED,
    World,
    conditions,
    rights,
    sent_statuses,
    verdicts,
)

EMPTY = HEALTHY | {"Available": ("True", "NoIngresses")}
UNAVAILABLE = ("False", "IngressUnavailable")
UNKNOWN = ("Unknown", "IngressAvailableStatusUnknown")
RECONCILING = ("True", "Reconciling")
DEGRADED = ("True", "IngressDegraded")
FORBIDDEN = ("True", "Forbidden")
FINISHED = [{"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]


@pytest.fixture
def world(cluster):
    world = World(cluster)
    yield world
    world.close()


def versions(summary):
    return {each.name: each.version for each in summary.status.versions}


def test_it_starts_initializing_and_returns_when_deleted(world, cluster, relay):
    with world.running(relay.kubeconfig):
        first = world.expect_summary(**EMPTY)
        cluster.delete(OperatorStatus, SUMMARY)
        second = world.expect_summary(**EMPTY)

    assert first.metadata.uid != second.metadata.uid
    assert versions(second) == {"operator": "1.0", "router": "router:1"}
    initial = sent_statuses(relay, "operatorstatuses")[0]
    said = {each["type"]: (each["status"], each["reason"]) for each in initial["conditions"]}
    assert said == dict.fromkeys(HEALTHY, ("Unknown", "Initializing"))
    assert [each["version"] for each in initial["versions"]] == ["unknown", "unknown"]


def test_one_made_by_hand_is_used_and_edits_to_it_are_undone(world, cluster):
    made = cluster.create(OperatorStatus(metadata=ObjectMeta(name=SUMMARY)))
    wrong = {"type": "Degraded", "status": "True", "reason": "Edited"}
    foreign = {"type": "Upgradeable", "status": "True", "reason": "Yes"}
    with world.running():
        assert world.expect_summary(**EMPTY).metadata.uid == made.metadata.uid
        cluster.patch_status(OperatorStatus, SUMMARY, {"conditions": [wrong, foreign]})
        world.expect_summary(**EMPTY, Upgradeable=("True", "Yes"))


def test_a_lost_ingress_is_unavailable_at_once_and_degraded_after_the_grace(world, cluster):
    other = cluster.new_namespace()
    with world.running() as running:
        world.add_available("a")
        world.add_available("b", namespace=other)
        world.expect_summary(**HEALTHY)
        world.endpoints(name="b", namespace=other, ready=False)
        running.settle()
        summary = world.summary()
        assert verdicts(summary) == HEALTHY | {"Available": UNAVAILABLE, "Progressing": RECONCILING}
        assert conditions(summary)["Available"].message == f"{other}/b: NoEndpoints"

    with world.running(grace=2):
        degraded = conditions(world.expect_summary(Degraded=DEGRADED))["Degraded"]
        since = conditions(world.ingress("b", other))["Available"].last_transition_time
        assert degraded.last_transition_time - since >= timedelta(seconds=2)
        assert degraded.message == f"{other}/b: NoEndpoints"

        cluster.delete(INGRESS, "b", namespace=other)
        world.expect_summary(**HEALTHY)


def test_the_grace_runs_from_the_stored_time_and_faults_are_sorted(world, cluster):
    with world.running():
        for name in ("b", "a"):
            world.add(name)
            world.expect(name, Synced=SYNCED)
    for name in ("b", "a"):
        stored = cluster.get(INGRESS, name)["status"]["conditions"]
        aged = [each | {"lastTransitionTime": "2020-01-01T00:00:00Z"} for each in stored]
        cluster.patch_status(INGRESS, name, {"conditions": aged})
    with world.running(grace=3600):
        message = conditions(world.expect_summary(Degraded=DEGRADED))["Degraded"].message
    assert message == "; ".join(f"{cluster.namespace}/{n}: LoadBalancerPending" for n in "ab")


def test_a_lasting_failure_to_sync_degrades(world, cluster, relay):
    with world.running(relay.kubeconfig) as running:
        world.add_available()
    relay.answer(500, verb="patch", resource="deployments")
    with world.running(relay.kubeconfig, grace=1) as running:
        running.settle()
        world.edit(replicas=3)
        summary = world.expect_summary(Degraded=DEGRADED, Available=HEALTHY["Available"])
    assert conditions(summary)["Degraded"].message == f"{cluster.namespace}/a: SyncFailed"


def test_a_new_domain_is_progress_until_it_is_rolled_out(world, cluster, relay):
    with world.running(relay.kubeconfig) as running:
        world.add_available()
        running.settle()
        earlier = len(sent_statuses(relay, "operatorstatuses"))
        world.edit(domain="example.org")
        running.settle()
        (container,) = world.child(Deployment).spec.template.spec.containers
        assert container.env[1].value == "example.org"
        assert world.ingress().status.observed_generation == 2

        for unfinished in (
            {"observedGeneration": 1, "conditions": FINISHED},
            {"updatedReplicas": 1, "conditions": FINISHED},
            {"replicas": 3},
            {"availableReplicas": 1},
        ):
            world.roll_out(**unfinished)
            running.settle()
            assert verdicts(world.summary()) == HEALTHY | {"Progressing": RECONCILING}, unfinished
        world.roll_out(conditions=FINISHED)
        world.expect_summary(**HEALTHY)

        world.roll_out(availableReplicas=1, conditions=FINISHED)
        running.settle()
        assert world.ingress().status.available_replicas == 1
        assert verdicts(world.summary()) == HEALTHY

    sent = [c for s in sent_statuses(relay, "operatorstatuses")[earlier:] for c in s["conditions"]]
    others = {(c["type"], c["status"]) for c in sent if c["type"] != "Progressing"}
    assert others == {("Available", "True"), ("Degraded", "False")}


def test_versions_follow_only_a_finished_rollout(world):
    world.add()
    with world.running() as running:
        running.settle()
        assert versions(world.summary()) == {"operator": "unknown", "router": "unknown"}
        world.balance(IP)
        world.endpoints()
        world.roll_out()
        old = versions(world.expect_summary(**HEALTHY))
        assert old == {"operator": "1.0", "router": "router:1"}

    with world.running(image="router:2", version="2.0") as running:
        running.settle()
        assert versions(world.summary()) == old
        assert verdicts(world.summary())["Progressing"] == RECONCILING

        world.endpoints(ready=False)
        world.expect(Available=NO_ENDPOINTS)
        world.roll_out()
        running.settle()
        assert versions(world.summary()) == old

        world.endpoints()
        assert versions(world.expect_summary(**HEALTHY)) == {
            "operator": "2.0",
            "router": "router:2",
        }


def test_an_ingress_is_pending_until_it_has_conditions_for_its_generation(world, cluster, relay):
    pending = f"{cluster.namespace}/b: Pending"
    with world.running(relay.kubeconfig):
        world.add_available("a")
        with relay.answer(500, resource="clusteringresses", subresource="status"):
            world.add("b")
            summary = conditions(world.expect_summary(Available=UNKNOWN, Progressing=RECONCILING))
            assert summary["Available"].message == summary["Progressing"].message == pending
            world.edit(highAvailability={"type": "UserDefined"})
            both = f"{cluster.namespace}/a: Pending; {pending}"
            cluster.wait(lambda: conditions(world.summary())["Progressing"].message == both)


def test_denied_slices_are_reported_while_routers_are_still_made(world, cluster):
    account = cluster.new_account(rights(endpointslices=["list"]))
    with world.running(account.kubeconfig):
        world.add(highAvailability={"type": "UserDefined"})
        world.endpoints()
        assert verdicts(world.expect(Synced=SYNCED)) == {"Synced": SYNCED}
        summary = world.expect_summary(Degraded=FORBIDDEN, Available=UNKNOWN)
        assert "endpointslices" in conditions(summary)["Degraded"].message

        account.grant(rights())
        world.expect(Available=AVAILABLE)
        world.expect_summary(Degraded=HEALTHY["Degraded"])


def test_a_denied_list_of_deployments_leaves_the_service_working(world, cluster):
    with world.running(cluster.new_account(rights(deployments=["list"])).kubeconfig):
        world.add()
        world.balance(IP)
        world.expect(Synced=("False", "Forbidden"), Available=NO_ENDPOINTS)
        world.expect_summary(Degraded=FORBIDDEN, Available=UNAVAILABLE)


def test_services_that_cannot_be_listed_are_not_called_missing(world, cluster):
    with world.running(cluster.new_account(rights(services=["list"])).kubeconfig):
        world.add()
        assert "Available" not in verdicts(world.expect(Synced=("False", "Forbidden")))
        world.expect_summary(Degraded=FORBIDDEN, Available=UNKNOWN)
        assert cluster.get(Deployment, "router-a")


@pytest.mark.parametrize("verb", ["list", "watch"])
def test_ingresses_that_cannot_be_read_are_not_none(world, cluster, verb):
    account = cluster.new_account(rights(clusteringresses=[verb]))
    with world.running(account.kubeconfig):
        world.expect_summary(Available=UNKNOWN, Degraded=FORBIDDEN)
        account.grant(rights())
        world.expect_summary(**EMPTY)


def test_a_failing_list_of_ingresses_is_unknown_but_no_denial(world, relay):
    failing = relay.answer(500, verb="list", resource="clusteringresses")
    with world.running(relay.kubeconfig):
        summary = world.expect_summary(Available=UNKNOWN, Degraded=HEALTHY["Degraded"])
        assert versions(summary) == {"operator": "unknown", "router": "unknown"}
        failing.release()
        world.expect_summary(**EMPTY)


def test_a_broken_watch_changes_no_status(world, cluster, relay):
    with world.running(relay.kubeconfig) as running:
        world.add_available()
        running.settle()
        writes = cluster.writes()
        with relay.cut(refuse=True, resource=["endpointslices", "services", "deployments"]) as cut:
            cluster.wait(lambda: cut.hits >= 8)
        cluster.wait(lambda: sum(w.resource == "endpointslices" for w in relay.watches))
        running.settle()
    assert cluster.writes() == writes


def test_a_denied_status_write_is_reported_until_it_succeeds(world, cluster):
    account = cluster.new_account(rights())
    with world.running(account.kubeconfig):
        world.add_available()
        account.grant(rights(clusteringresses_status=["patch"]))
        world.endpoints(ready=False)
        summary = world.expect_summary(Degraded=FORBIDDEN, Available=HEALTHY["Available"])
        assert "status of ClusterIngress" in conditions(summary)["Degraded"].message

        account.grant(rights())
        world.expect_summary(Degraded=HEALTHY["Degraded"], Available=UNAVAILABLE)


@pytest.mark.parametrize(
    "denied", [{"operatorstatuses": ["create"]}, {"operatorstatuses_status": ["patch"]}]
)
def test_routers_are_managed_while_the_summary_cannot_be_written(world, cluster, caplog, denied):
    account = cluster.new_account(rights(**denied))
    with world.running(account.kubeconfig):
        world.add_available()
        cluster.wait(lambda: "OperatorStatus cluster-ingress" in caplog.text)
        account.grant(rights())
        world.expect_summary(**HEALTHY)


def test_the_demo_tells_what_it_read_back(capsys):
    assert main(["demo", "cluster-ingress"]) == 0
    output = capsys.readouterr().out
    for line in [
        "Available: False, LoadBalancerPending",
        "addresses: 192.0.2.1",
        "Degraded: True, IngressDegraded (edge/public: NoEndpoints)",
        "type: ClusterIP",
        "writes since: 0",
    ]:
        assert line in output
    assert "\n   log" not in output
