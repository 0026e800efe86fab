"""It does not fight, and does not take a busy input for a fight."""

import pytest

from engine.support import CONFIG_MAP, THING, Thing, config_map, event, maker, thing, writes_to
from kubekin import Operator
from kubekin._engine.damping import CALM, FREE_STRIKES, Damper
from kubekin.testing import Running


def writes_against_a_rival(damper, start, end):
    times = []
    for tick in range(int(start * 20), int(end * 20)):
        if damper.next_write(now := tick / 20) <= now:
            damper.wrote(now)
            damper.in_sync(now)
            times.append(now)
    return times


def test_a_rival_at_20_hz_draws_few_writes_and_at_last_one_a_minute():
    damper = Damper()
    assert len(writes_against_a_rival(damper, 0, 8)) == 9
    assert len(writes_against_a_rival(damper, 8, 15)) == 0
    assert writes_against_a_rival(damper, 15, 250) == [15.7, 31.7, 63.7, 123.7, 183.7, 243.7]


def test_a_hand_edit_after_a_fight_has_ended_is_repaired_at_once():
    damper = Damper()
    last = writes_against_a_rival(damper, 0, 63.75)[-1]
    assert damper.next_write(last + CALM) == last + CALM


def echo():
    operator = Operator("echo")

    @operator.controller(Thing, status=[Thing])
    def report(obj, ctx):
        ctx.status(obj, {"id": obj.spec.value})

    return operator


@pytest.mark.parametrize("over", ["child", "status"])
def test_a_fight_names_the_rival_and_a_real_change_ends_the_wait(cluster, over):
    def declare(value):
        cluster.apply(thing("a", config_map("x", key=value), value=value))

    def value():
        if over == "child":
            return cluster.get(CONFIG_MAP, "x")["data"]["key"]
        return cluster.get(Thing, "a").status.id

    def fought():
        if over == "child":
            cluster.patch(CONFIG_MAP, "x", {"data": {"key": "theirs"}}, manager="rival")
        else:
            cluster.patch_status(THING, "a", {"id": "theirs"}, manager="rival")
        return any(each.reason == "Fight" for each in cluster.events("a"))

    declare("ours")
    with Running(maker() if over == "child" else echo(), cluster.kubeconfig) as running:
        running.settle()
        cluster.wait(fought)
        field = "data.key" if over == "child" else "status.id"
        assert f"the field manager 'rival' keeps changing {field}" in event(cluster, "a", "Fight")
        declare("new")
        running.settle()
        assert value() == "new"


def test_an_input_that_changes_often_is_no_fight(cluster):
    with Running(echo(), cluster.kubeconfig) as running:
        for count in range(60):
            cluster.apply(thing("a", value=str(count)))
        running.settle()
    assert cluster.get(Thing, "a").status.id == "59"
    assert cluster.events() == []


def test_a_roll_up_of_our_own_writes_is_no_fight(cluster):
    operator = echo()

    @operator.controller(reads=[Thing], owns=[CONFIG_MAP])
    def total(ctx):
        done = [obj for obj in ctx.list(Thing) if obj.status]
        ctx.own(config_map("total", cluster.namespace, done=str(len(done))))

    with Running(operator, cluster.kubeconfig) as running:
        for count in range(2 * FREE_STRIKES):
            cluster.apply(thing(f"t{count}", value="x"))
            running.settle()
            assert cluster.get(CONFIG_MAP, "total")["data"] == {"done": str(count + 1)}


def test_output_that_never_settles_is_damped(cluster):
    operator = Operator("restless")

    @operator.controller(Thing, status=[Thing])
    def count(obj, ctx):
        ctx.status(obj, {"count": (obj.status.count if obj.status else 0) + 1})

    cluster.apply(thing("a"))
    with Running(operator, cluster.kubeconfig) as running:
        assert "status.count of" in event(cluster, "a", "Fight")
        running.settle()
    assert FREE_STRIKES <= len(writes_to(cluster, "things")) <= 12
