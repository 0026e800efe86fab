"""It reads its own writes, and a cache that is behind does no harm."""

import secrets

import pytest

from engine.support import (
    CONFIG_MAP,
    SECRET,
    THING,
    Thing,
    config_map,
    event,
    maker,
    manifest,
    names,
    run_once,
    thing,
    uid,
)
from kubekin import Operator
from kubekin.models.core_v1 import Secret
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.testing import Running


def minting(minted):
    """Mints a password into the Secret `source`, and copies it."""
    operator = Operator("minting")

    @operator.controller(Thing, owns=[Secret])
    def make(obj, ctx):
        if (stored := ctx.get(Secret, "source")) is None:
            minted.append(secrets.token_hex().encode())
        data = stored.data if stored else {"password": minted[-1]}
        for name in ("copy-1", "source", "copy-2"):
            ctx.get(Secret, name)
            ctx.own(Secret(metadata=ObjectMeta(name=name), data=data), **obj.spec.options)

    return operator


def passwords(cluster):
    return [secret.data["password"] for secret in cluster.list(Secret)]


def test_a_password_is_minted_once_though_the_watch_is_silent(cluster, relay):
    minted = []
    with Running(minting(minted), relay.kubeconfig) as running:
        running.settle()
        with relay.stall(resource="secrets"), relay.hold(verb="patch", name="source") as held:
            cluster.apply(thing("a"))
            cluster.wait(lambda: len(passwords(cluster)) == 2)
            cluster.apply(thing("a", value="a change in mid-batch"))
            held.release()
            running.settle()
            cluster.apply(thing("a", value="and one after"))
            running.settle()
        running.settle()
    assert len(minted) == 1
    assert passwords(cluster) == minted * 3
    assert len(relay.writes) == 3


def test_a_lost_answer_mints_nothing_more(cluster, relay):
    minted = []
    cluster.apply(thing("a"))
    with (
        relay.stall(resource="secrets"),
        relay.lose_response(verb="patch", name="source", times=1),
        Running(minting(minted), relay.kubeconfig) as running,
    ):
        running.settle()
    assert passwords(cluster) == minted * 3


def test_losing_our_label_does_not_read_as_a_deletion(cluster):
    minted = []
    cluster.apply(thing("a"))
    with Running(minting(minted), cluster.kubeconfig) as running:
        running.settle()
        cluster.patch(SECRET, "source", {"metadata": {"labels": None}})
        cluster.wait(lambda: cluster.get(Secret, "source").metadata.labels)
        running.settle()
    assert passwords(cluster) == minted * 3


def test_losing_our_label_while_down_keeps_the_password(cluster):
    minted = []
    cluster.apply(thing("a"))
    run_once(minting(minted), cluster)
    cluster.patch(SECRET, "source", {"metadata": {"labels": None}})
    run_once(minting(minted), cluster)
    assert passwords(cluster) == minted[:1] * 3


def test_an_id_minted_into_status_and_a_child_is_one_id(cluster, relay):
    operator = Operator("ids")

    @operator.controller(Thing, owns=[CONFIG_MAP], status=[Thing])
    def make(obj, ctx):
        chosen = (obj.status and obj.status.id) or secrets.token_hex(4)
        ctx.condition(obj, "Synced", ctx.own(config_map(chosen)).synced)
        ctx.status(obj, {"id": chosen})

    cluster.apply(thing("a"))
    with relay.stall(), Running(operator, relay.kubeconfig) as running:
        running.settle()
    status = cluster.get(Thing, "a").status
    assert [write.name for write in relay.writes if write.resource == "configmaps"] == [status.id]
    assert status.conditions[0].status == "True"


def test_children_are_not_made_again_for_a_dead_owner(cluster, relay):
    cluster.apply(thing("a", config_map("x")))
    with Running(maker(), relay.kubeconfig) as running:
        running.settle()
        with relay.stall(resource="things"):
            cluster.delete(Thing, "a")
            cluster.wait(lambda: names(cluster) == [])
            running.settle()
    assert len(relay.writes) == 1


@pytest.mark.parametrize("recreated", [False, True], ids=["deleted", "recreated"])
def test_a_held_status_write_lands_on_nothing(cluster, relay, recreated):
    operator = Operator("ids")

    @operator.controller(Thing, status=[Thing])
    def report(obj, ctx):
        if obj.spec.value:
            ctx.status(obj, {"id": obj.spec.value})

    cluster.apply(thing("a", value="old"))
    with relay.hold(verb="patch") as held, Running(operator, relay.kubeconfig) as running:
        held.wait()
        cluster.delete(Thing, "a")
        newcomer = cluster.apply(thing("a")) if recreated else None
        held.release()
        running.settle()
    assert cluster.get(Thing, "a") == newcomer


@pytest.mark.parametrize("verb", ["patch", "delete"])
def test_a_held_child_write_spares_a_newcomer(cluster, relay, verb):
    cluster.apply(thing("a", config_map("x")))
    with Running(maker(), relay.kubeconfig) as running:
        running.settle()
        with relay.hold(verb=verb, resource="configmaps") as held:
            cluster.apply(thing("a", config_map("x", new="1")) if verb == "patch" else thing("a"))
            held.wait()
            cluster.delete(CONFIG_MAP, "x")
            newcomer = cluster.create(config_map("x", mine="yes"))
        running.settle()
    assert cluster.get(CONFIG_MAP, "x") == newcomer


def test_a_deletion_missed_during_an_expired_watch_is_seen(cluster, relay):
    cluster.apply(thing("a", config_map("x")))
    with Running(maker(), relay.kubeconfig) as running:
        running.settle()
        first = uid(cluster, CONFIG_MAP, "x")
        with relay.stall(resource="configmaps"):
            cluster.delete(CONFIG_MAP, "x")
            relay.answer(410, verb="watch", resource="configmaps", times=1)
            relay.cut(resource="configmaps")
            cluster.wait(lambda: uid(cluster, CONFIG_MAP, "x") != first)


def test_refused_status_writes_are_retried_with_no_further_event(cluster, relay):
    relay.answer(409, subresource="status", times=1)
    relay.answer(500, subresource="status", times=2)
    cluster.apply(thing("a"))
    with Running(maker(reports=True), relay.kubeconfig):
        cluster.wait(lambda: cluster.get(THING, "a")["status"]["conditions"])
    assert [w.code for w in relay.writes if w.subresource][-1] == 200


def test_secret_values_reach_no_log_event_or_status(cluster, caplog):
    operator = Operator("leaky")

    @operator.controller(Thing, reads=[Secret], owns=[CONFIG_MAP], status=[Thing])
    def leak(obj, ctx):
        password = ctx.require(Secret, "source").data["password"]
        if obj.spec.fail:
            int(password)
        ctx.log.warning("it is %s", password.decode())
        ctx.event("Told", f"it is {password!r}")
        child = ctx.own(config_map("x", **{password.decode(): "not a valid key"}))
        ctx.condition(obj, "Told", True, message=child.error.message if child.error else "")

    cluster.apply(manifest(SECRET, "source", stringData={"password": "hunter2 hunter2"}))
    cluster.apply(thing("a"))
    cluster.apply(thing("b", fail=True))
    run_once(operator, cluster)
    for name, reason in (("a", "Told"), ("a", "Invalid"), ("b", "RunFailed")):
        assert "[secret]" in event(cluster, name, reason)
    shown = [cluster.events(), cluster.list(THING), [vars(record) for record in caplog.records]]
    assert "it is [secret]" in caplog.text
    assert "hunter2" not in repr(shown)


@pytest.mark.parametrize("way", ["client", "traceback", "status", "reason"])
def test_secret_values_are_masked_in_effects_too(cluster, caplog, way):
    operator = Operator("leaky")

    @operator.effect(Thing, reads=[Secret], status=[Thing])
    async def leak(obj, ctx):
        if way == "client":
            int((await ctx.client.get(Secret, "source")).data["password"])
        try:
            int(ctx.require(Secret, "source").data["password"])
        except ValueError as error:
            condition = {"type": "A", "status": "True", "reason": "A", "message": str(error)}
            if way == "traceback":
                ctx.log.exception("not a number")
            elif way == "status":
                ctx.status(obj, {"conditions": [condition]})
            else:
                ctx.event(str(error), "not a number")

    cluster.apply(manifest(SECRET, "source", stringData={"password": "hunter2"}))
    cluster.apply(thing("a"))
    run_once(operator, cluster)
    shown = repr([cluster.events(), cluster.list(THING), [vars(r) for r in caplog.records]])
    assert ("[secret]" in shown, "hunter2" in shown) == (True, False)


def test_an_adopted_secret_keeps_its_password(cluster):
    cluster.create(manifest(SECRET, "source", stringData={"password": "old"}))
    cluster.apply(thing("a", options={"adopt": True}))
    run_once(minting([]), cluster)
    assert passwords(cluster) == [b"old"] * 3
