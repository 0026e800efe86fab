"""Other subjects, operators and controllers that meet on the same objects."""

import pytest

from engine.support import (
    CONFIG_MAP,
    DEPLOYMENT,
    SERVICE,
    Thing,
    assert_quiet,
    config_map,
    deployment,
    maker,
    manifest,
    names,
    run_once,
    thing,
)
from kubekin import Kind, Operator, Watch
from kubekin.testing import Running

REPLICA_SET = Kind("apps/v1", "ReplicaSet")


def add_board(cluster):
    cluster.apply(manifest(SERVICE, "board", spec={"ports": [{"port": 80}]}))


def conditions(cluster):
    found = cluster.get(SERVICE, "board").get("status", {}).get("conditions", ())
    return {each["type"]: each["reason"] for each in found}


def test_two_subjects_that_claim_one_condition_type_do_not_alternate(cluster):
    operator = Operator("voters")

    @operator.controller(Thing, status=[SERVICE])
    def vote(obj, ctx):
        ctx.condition(ctx.require(SERVICE, "board"), "Ready", True, reason=obj.spec.value)

    def voter(name, value):
        cluster.apply(thing(name, value=value))
        running.settle()

    add_board(cluster)
    with Running(operator, cluster.kubeconfig) as running:
        voter("a", "First")
        voter("b", "Second")
        voter("b", "Again")
    assert conditions(cluster) == {"Ready": "First"}
    assert len([write for write in cluster.writes() if write.subresource]) == 1
    assert_quiet(operator, cluster)
    cluster.delete(Thing, "a")
    run_once(operator, cluster)
    assert conditions(cluster) == {"Ready": "Again"}


def team_operator(name, subject):
    operator = Operator(name)

    @operator.controller(subject, owns=[CONFIG_MAP], status=[SERVICE])
    def make(obj, ctx):
        ctx.own(config_map(obj.metadata.name))
        ctx.condition(ctx.require(SERVICE, "board"), obj.metadata.name.title(), True, reason="Here")

    @operator.effect(subject)
    async def hold(obj, ctx):
        pass

    hold.cleanup(lambda obj, ctx: None)
    return operator


def by_name(team):
    return team_operator(team, Watch(Thing, labels={"team": team})), {}


def by_selector(team):
    return team_operator("teams", Thing), {"selector": {"team": team}}


@pytest.mark.parametrize("divided", [by_name, by_selector])
def test_operators_with_different_filters_leave_each_other_alone(cluster, divided):
    def run(team):
        operator, options = divided(team)
        return run_once(operator, cluster, **options)

    def held():
        return [each.metadata.name for each in cluster.list(Thing) if each.metadata.finalizers]

    add_board(cluster)
    for team in ("blue", "red"):
        cluster.apply(thing(team, labels={"team": team}))
        run(team)
    assert run("blue") == run("red") == []
    assert names(cluster) == held() == ["blue", "red"]
    assert conditions(cluster).keys() == {"Blue", "Red"}

    cluster.delete(Thing, "red")
    assert run("blue") == []
    run("red")
    assert held() == ["blue"]
    assert conditions(cluster).keys() == {"Blue"}
    cluster.wait(lambda: names(cluster) == ["blue"])


@pytest.fixture
def deployment_controller(control_plane):
    arguments = [f"--kubeconfig={control_plane.kubeconfig}", "--controllers=deployment"]
    arguments += ["--secure-port=0", "--leader-elect=false"]
    control_plane._group.start(
        "deployments", [control_plane._programs.controller_manager, *arguments]
    )
    yield
    control_plane._group.stop("deployments")


def test_marks_copied_to_a_replica_set_confer_nothing(cluster, deployment_controller):
    operator = maker(DEPLOYMENT, REPLICA_SET)
    child = deployment("x")
    # Even the label that the watch selects by reaches the ReplicaSet, through the template.
    child["spec"]["template"]["metadata"] = {
        "labels": {"app": "x", "kubekin.dev/controller": "maker.make"}
    }
    cluster.apply(thing("a", child))
    with Running(operator, cluster.kubeconfig) as running:
        [copy] = cluster.wait(lambda: cluster.list(REPLICA_SET))
        assert "kubekin.dev/owner" in copy["metadata"]["annotations"]
        cluster.wait(lambda: cluster.get(DEPLOYMENT, "x")["status"]["conditions"])
        running.settle()
    assert_quiet(operator, cluster)
    assert [(w.resource, w.code) for w in cluster.writes()] == [("deployments", 201)]
