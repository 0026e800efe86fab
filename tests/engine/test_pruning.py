"""Nothing is deleted on ignorance."""

import contextlib

import pytest

from engine.support import (
    CONFIG_MAP,
    SERVICE,
    THING,
    Thing,
    allow,
    config_map,
    event,
    maker,
    manifest,
    names,
    run_once,
    thing,
    uid,
    writes_to,
)
from kubekin import Kind, KubekinError, Operator, Resource, Struct, Watch, index, resource
from kubekin.testing import Running

EVERYTHING_BUT_SERVICES = [allow("things", "things/status", "configmaps", "events")]


def service(name, namespace=None):
    return manifest(SERVICE, name, namespace, spec={"ports": [{"port": 80}]})


def follower(kind=SERVICE, *, required=False):
    """A child exists while the object that `spec.value` names does."""
    operator = Operator("follower")

    @operator.controller(Thing, reads=[kind], owns=[CONFIG_MAP])
    def follow(obj, ctx):
        if (ctx.require if required else ctx.get)(kind, obj.spec.value):
            ctx.own(config_map(obj.metadata.name))

    return operator


@pytest.fixture
def followed(cluster):
    cluster.apply(service("web"))
    cluster.apply(thing("a", value="web"))
    run_once(follower(), cluster)
    return uid(cluster, CONFIG_MAP, "a")


class NumberSpec(Struct):
    value: int = 0


@resource(THING.api_version, kind="Thing")
class Numbered(Resource):
    spec: NumberSpec


def test_replacements_are_written_before_anything_is_deleted(cluster, relay):
    cluster.apply(thing("a", config_map("old")))
    with Running(maker(), relay.kubeconfig) as running:
        running.settle()
        with relay.answer(500, verb="patch", name="new") as rule:
            cluster.apply(thing("a", config_map("new")))
            assert "ConfigMap" in event(cluster, "a", "PruneWaiting")
            cluster.wait(lambda: rule.hits >= 2)
            assert names(cluster) == ["old"]
        cluster.wait(lambda: names(cluster) == ["new"])


def test_a_function_that_raises_loses_nothing_and_is_retried(cluster, caplog):
    cluster.apply(thing("a", config_map("x")))
    with Running(maker(), cluster.kubeconfig) as running:
        running.settle()
        cluster.apply(thing("a", fail=True))
        assert event(cluster, "a", "RunFailed") == "RuntimeError: told to fail"
        cluster.wait(lambda: "failed again (3)" in caplog.text)
    (first,) = [record for record in caplog.records if getattr(record, "traceback", "")]
    assert 'raise RuntimeError("told to fail")' in first.traceback
    assert "_engine" not in first.traceback
    assert run_once(maker(), cluster) == []
    assert names(cluster) == ["x"]


def test_one_failing_subject_holds_back_no_others_pruning(cluster, other):
    cluster.apply(thing("a", config_map("x", other)))
    cluster.apply(thing("b", config_map("y", other)))
    run_once(maker(), cluster)
    cluster.apply(thing("a", fail=True))
    cluster.delete(Thing, "b")
    run_once(maker(), cluster)
    assert names(cluster, namespace=other) == ["x"]


def test_a_miss_prunes_but_a_required_miss_waits(cluster, followed):
    cluster.delete(SERVICE, "web")
    assert run_once(follower(required=True), cluster) == []
    run_once(follower(), cluster)
    assert names(cluster) == []
    with Running(follower(required=True), cluster.kubeconfig) as running:
        running.settle()
        cluster.apply(service("web"))
        cluster.wait(lambda: names(cluster) == ["a"])


def test_a_forbidden_kind_is_not_empty_and_recovers(cluster, followed, caplog):
    account = cluster.new_account(EVERYTHING_BUT_SERVICES)
    cluster.apply(thing("b", value="web"))
    with Running(follower(), account.kubeconfig) as running:
        running.settle()
        assert "cannot watch Service (v1)" in caplog.text
        assert names(cluster) == ["a"]
        account.grant([*EVERYTHING_BUT_SERVICES, allow("services")])
        cluster.wait(lambda: names(cluster) == ["a", "b"])
    assert uid(cluster, CONFIG_MAP, "a") == followed


def test_a_kind_that_is_not_served_is_not_empty(cluster, followed, caplog):
    assert run_once(follower(Kind("absent.test/v1", "Absent")), cluster) == []
    assert "cannot watch Absent (absent.test/v1)" in caplog.text


def test_nothing_runs_or_goes_while_a_first_list_is_on_its_way(cluster, followed, relay):
    with relay.hold(verb="list", resource="services") as rule:
        with Running(follower(), relay.kubeconfig) as running:
            rule.wait()
            cluster.wait(lambda: {w.resource for w in relay.watches} == {"things", "configmaps"})
            assert running.runs == 0
            rule.release()
            running.settle()
    assert relay.writes == []


def test_a_miss_is_confirmed_before_it_costs_a_child(cluster, followed, relay):
    with Running(follower(), relay.kubeconfig) as running:
        running.settle()
        with relay.stall(resource="services"):
            cluster.apply(service("newer"))
            cluster.apply(thing("a", value="newer"))
            running.settle()
    assert relay.writes == []


def test_a_subject_that_does_not_decode_keeps_its_children(cluster):
    operator = Operator("numbers")

    @operator.controller(Numbered, owns=[CONFIG_MAP])
    def make(obj, ctx):
        ctx.own(config_map(f"{obj.metadata.name}{obj.spec.value}"))

    cluster.apply(thing("a", value=1))
    run_once(operator, cluster)
    cluster.apply(thing("a", value="two"))
    cluster.apply(thing("b", value=1))
    with Running(operator, cluster.kubeconfig) as running:
        assert "$.spec.value" in event(cluster, "a", "DoesNotFit")
        running.settle()
        assert names(cluster) == ["a1", "b1"]
        cluster.apply(thing("a", value=2))
        cluster.wait(lambda: names(cluster) == ["a2", "b1"])


@pytest.mark.parametrize("keyed", [False, True], ids=["list", "index"])
def test_an_object_that_does_not_decode_is_not_absent(cluster, keyed):
    operator = Operator("numbers")
    by_number = index(Numbered)(lambda obj: [f"n{obj.spec.value}"])
    if keyed:

        @operator.controller(by_number, owns=[CONFIG_MAP])
        def each(key, ctx):
            ctx.own(config_map(key, cluster.namespace))
    else:

        @operator.controller(reads=[Numbered], owns=[CONFIG_MAP])
        def every(ctx):
            for obj in ctx.list(Numbered):
                ctx.own(config_map(f"n{obj.spec.value}", cluster.namespace))

    cluster.apply(thing("a", value=1))
    run_once(operator, cluster)
    cluster.apply(thing("a", value="one"))
    cluster.apply(thing("b", value=2))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
        assert names(cluster) == ["n1", "n2"]
        cluster.delete(Thing, "a")
        cluster.wait(lambda: names(cluster) == ["n2"])


def test_a_namespace_limit_prunes_only_for_its_own_subjects(cluster, other):
    cluster.apply(thing("far", config_map("x", cluster.namespace), namespace=other))
    run_once(maker(), cluster)
    cluster.delete(Thing, "far", namespace=other)
    assert run_once(maker(), cluster, namespaces=[cluster.namespace]) == []


def test_a_child_outside_the_namespace_limit_is_an_error(cluster, other):
    cluster.apply(thing("a", config_map("x", other)))
    assert run_once(maker(), cluster, namespaces=[cluster.namespace]) == []
    assert f"not watched in the namespace '{other}'" in event(cluster, "a", "RunFailed")
    wider = maker(Watch(CONFIG_MAP, namespaces=[other]))
    assert len(run_once(wider, cluster, namespaces=[cluster.namespace])) == 1


def test_one_forbidden_namespace_stops_no_other(cluster, other, relay):
    cluster.apply(thing("far", config_map("x", cluster.namespace), namespace=other))
    run_once(maker(), cluster)
    cluster.apply(thing("near", config_map("y")))
    with (
        relay.answer(403, namespace=other),
        Running(maker(), relay.kubeconfig, namespaces=[cluster.namespace, other]) as running,
    ):
        running.settle()
    assert names(cluster) == ["x", "y"]


def test_partitions_leave_each_others_children_and_pass_them_on(cluster, other):
    for team in "ab":
        cluster.apply(thing(team, config_map(team, other), labels={"team": team}))
    with (
        Running(maker(), cluster.kubeconfig, selector="team=a") as first,
        Running(maker(), cluster.kubeconfig, selector="team=b") as second,
    ):
        first.settle()
        second.settle()
        cluster.patch(Thing, "a", {"metadata": {"labels": {"team": "b"}}})
        first.settle()
        second.settle()
    assert [write.code for write in cluster.writes()] == [201, 201, 200]
    cluster.delete(Thing, "a")
    assert run_once(maker(), cluster, selector="team=a") == []
    run_once(maker(), cluster, selector="team=b")
    assert names(cluster, namespace=other) == ["b"]


def test_a_subject_that_leaves_its_watch_loses_its_children_to_that_watch_alone(cluster):
    def selecting(team):
        return maker(subject=Watch(Thing, labels={"team": team}))

    cluster.apply(thing("a", config_map("x"), labels={"team": "a"}))
    run_once(selecting("a"), cluster)
    assert run_once(selecting("b"), cluster) == []
    cluster.patch(Thing, "a", {"metadata": {"labels": {"team": "none"}}})
    run_once(selecting("a"), cluster)
    assert names(cluster) == []


def test_an_owner_that_cannot_be_confirmed_gone_keeps_its_children(cluster, other, relay):
    cluster.apply(thing("a", config_map("x", other)))
    run_once(maker(), cluster)
    cluster.delete(Thing, "a")
    with relay.answer(404, verb="get", resource="things", plain_text=True) as rule:
        with Running(maker(), relay.kubeconfig):
            cluster.wait(lambda: rule.hits >= 2)
            assert writes_to(cluster, "configmaps")[1:] == []
            rule.release()
            cluster.wait(lambda: names(cluster, namespace=other) == [])


def test_a_keyed_operator_refuses_to_be_split():
    operator = Operator("keys")
    operator.controller(name="total", owns=[CONFIG_MAP])(lambda ctx: None)
    with pytest.raises(KubekinError, match="'total' makes one output from many"):
        Running(operator, "unused", namespaces=["a"])


def test_a_bare_except_cannot_turn_a_forbidden_kind_into_a_prune(cluster, followed):
    operator = Operator("follower")

    @operator.controller(Thing, reads=[SERVICE], owns=[CONFIG_MAP])
    def follow(obj, ctx):
        with contextlib.suppress(BaseException):
            ctx.get(SERVICE, "web")

    with Running(operator, cluster.new_account(EVERYTHING_BUT_SERVICES).kubeconfig) as running:
        running.settle()
    assert names(cluster) == ["a"]


def test_what_is_declared_before_a_required_miss_is_written(cluster, followed):
    operator = Operator("follower")

    @operator.controller(Thing, reads=[SERVICE], owns=[CONFIG_MAP])
    def follow(obj, ctx):
        ctx.own(config_map("request"))
        ctx.require(SERVICE, "answer")

    run_once(operator, cluster)
    assert names(cluster) == ["a", "request"]


def test_one_object_that_always_fails_holds_nothing_up(cluster, relay):
    cluster.apply(thing("good", config_map("old")))
    with Running(maker(), relay.kubeconfig) as running:
        running.settle()
        relay.answer(500, resource="configmaps", name="sick")
        cluster.apply(thing("bad", config_map("sick")))
        event(cluster, "bad", "WriteFailed")
        cluster.apply(thing("bad", config_map("mended")))
        cluster.apply(thing("good"))
        cluster.wait(lambda: names(cluster) == ["mended"])


def test_a_prune_behind_a_terminating_child_says_so(cluster):
    cluster.apply(thing("a", config_map("x"), config_map("y")))
    run_once(maker(), cluster)
    cluster.patch(CONFIG_MAP, "x", {"metadata": {"finalizers": ["example.com/hold"]}})
    cluster.delete(CONFIG_MAP, "x")
    cluster.apply(thing("a", config_map("x")))
    assert run_once(maker(), cluster) == []
    assert "/x is terminating" in event(cluster, "a", "PruneWaiting")


def test_a_field_selector_is_left_to_the_server(cluster, relay):
    job, operator = Kind("batch/v1", "Job"), Operator("jobs")

    # The server reads this selector from status.succeeded.
    @operator.controller(Watch(job, fields="status.successful=1"), owns=[CONFIG_MAP], status=[job])
    def archive(obj, ctx):
        ctx.own(config_map("x"))
        ctx.condition(obj, "Archived", True)

    pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "image"}]}}
    cluster.apply(manifest(job, "j", spec={"template": pod}))
    cluster.patch_status(job, "j", {"succeeded": 1})
    with relay.stall(resource="jobs"), Running(operator, relay.kubeconfig) as running:
        running.settle()
    assert [write.code for write in relay.writes] == [201, 200]


@pytest.mark.parametrize("independent", [False, True])
def test_a_prune_waits_for_a_stuck_sibling_unless_that_is_independent(cluster, independent):
    cluster.create(config_map("taken"))
    options = {"independent": independent}
    cluster.apply(thing("a", config_map("taken"), config_map("old"), options=options))
    run_once(maker(), cluster)
    cluster.apply(thing("a", config_map("taken"), options=options))
    run_once(maker(), cluster)
    assert names(cluster) == (["taken"] if independent else ["old", "taken"])
