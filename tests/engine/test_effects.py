"""Effects: for the outside world, at least once for each change."""

import asyncio
import threading

import pytest

from engine.support import CONFIG_MAP, THING, Thing, config_map, event, run_once, thing
from kubekin import (
    KubekinError,
    Operator,
    PermanentError,
    Resource,
    TemporaryError,
    Watch,
    resource,
)
from kubekin.testing import Running

FINALIZER = "kubekin.dev/effects.act"


@pytest.fixture
def operator():
    return Operator("effects")


def finalizers(cluster, name="a"):
    return cluster.get(Thing, name).metadata.finalizers or []


def test_it_runs_for_each_change_but_not_for_status(cluster, operator):
    seen = []

    @operator.effect(Thing, status=[Thing])
    async def act(obj, ctx):
        seen.append((ctx.previous and ctx.previous.spec.value, obj.spec.value))
        ctx.status(obj, {"count": len(seen)})

    with Running(operator, cluster.kubeconfig) as running:
        for value in (1, 2):
            cluster.apply(thing("a", value=value))
            running.settle()
        cluster.patch_status(THING, "a", {"id": "theirs"})
        running.settle()
    assert seen == [(None, 1), (1, 2)]
    assert (cluster.get(Thing, "a").status.count, finalizers(cluster)) == (2, [])


def test_a_thread_has_tracked_reads_and_the_client(cluster, operator):
    @operator.effect(Thing, reads=[Watch(CONFIG_MAP, fields="metadata.name=in")], status=[Thing])
    def act(obj, ctx):
        assert threading.current_thread().name == "effect act"
        data = ctx.require(CONFIG_MAP, "in")["data"]
        made = ctx.wait(ctx.client.apply(config_map("out", **data)))
        ctx.status(obj, {"id": made["data"]["key"]})

    cluster.apply(thing("a"))
    with Running(operator, cluster.kubeconfig):
        for value in ("one", "two"):
            cluster.apply(config_map("in", key=value))
            cluster.wait(lambda value=value: cluster.get(Thing, "a").status.id == value)


def test_the_client(cluster, operator):
    results = []

    @operator.effect(Thing)
    async def act(obj, ctx):
        made = await ctx.client.create(config_map("x"))
        patched = await ctx.client.patch(made, {"data": {"key": None, "new": "1"}})
        listed = await ctx.client.list(CONFIG_MAP, namespace=obj.metadata.namespace)
        await ctx.client.delete(made)
        results.extend(
            [patched["data"], listed == [patched], await ctx.client.get(CONFIG_MAP, "x")]
        )
        await ctx.client.create(config_map("x"))
        await ctx.client.delete(made)  # must spare the newcomer
        results.append((await ctx.client.get(Thing, "a")) == obj)

    cluster.apply(thing("a"))
    run_once(operator, cluster)
    assert results == [{"new": "1"}, True, None, True]
    assert cluster.get(CONFIG_MAP, "x")


def test_a_dict_gets_a_generated_name(cluster, operator):
    @operator.effect(Thing)
    async def act(obj, ctx):
        await ctx.client.create(config_map("x") | {"metadata": {"generateName": "made-"}})

    cluster.apply(thing("a"))
    run_once(operator, cluster)
    assert any(each["metadata"]["name"].startswith("made-") for each in cluster.list(CONFIG_MAP))


def test_the_client_refuses_a_star_for_a_namespace(cluster, operator):
    @operator.effect(Thing)
    async def act(obj, ctx):
        await ctx.client.list(CONFIG_MAP, namespace="*")

    cluster.apply(thing("a"))
    run_once(operator, cluster)
    assert "leave namespace out" in cluster.events("a")[0].message


def test_one_run_at_a_time_and_the_last_change_is_seen(cluster, operator):
    seen, gate = [], threading.Event()

    @operator.effect(Thing)
    def act(obj, ctx):
        seen.append(obj.spec.value)
        gate.wait()

    cluster.apply(thing("a", value=0))
    with Running(operator, cluster.kubeconfig) as running:
        cluster.wait(lambda: seen)
        for value in (1, 2, 3):
            cluster.apply(thing("a", value=value))
        cluster.apply(thing("b", value="b"))
        cluster.wait(lambda: len(seen) == 2)
        gate.set()
        running.settle()
    assert seen == [0, "b", 3]


def test_an_edit_goes_ahead_of_the_start_up_backlog(cluster, operator):
    seen, turn = [], threading.Semaphore(0)

    @operator.effect(Thing, concurrency=1)
    def act(obj, ctx):
        seen.append(obj.metadata.name)
        turn.acquire()

    edits = []
    operator.controller(Thing, name="see")(lambda obj, ctx: edits.append(obj.spec.value))
    for number in range(10):
        cluster.apply(thing(f"t{number}"))
    with Running(operator, cluster.kubeconfig) as running:
        cluster.wait(lambda: seen)
        cluster.apply(thing("t9", value="edited"))
        cluster.wait(lambda: "edited" in edits)
        turn.release(10)
        running.settle()
    assert seen == ["t0", "t9", *(f"t{number}" for number in range(1, 9))]


def test_temporary_errors_retry_and_permanent_ones_wait_for_a_change(cluster, operator):
    attempts = []

    @operator.effect(Thing, status=[Thing])
    async def act(obj, ctx):
        attempts.append(ctx.attempt)
        ctx.condition(obj, "Ready", not obj.spec.fail)
        if obj.spec.fail and ctx.attempt < 3:
            raise TemporaryError("not yet", after=0)
        if obj.spec.fail:
            raise PermanentError("never")

    cluster.apply(thing("a", fail=True))
    with Running(operator, cluster.kubeconfig) as running:
        cluster.wait(lambda: [e.message for e in cluster.events("a")].count("never"))
        running.settle()
        assert cluster.get(Thing, "a").status.conditions[0].status == "False"
        assert not running._instance.engine.timers
        cluster.apply(thing("a"))
        running.settle()
    assert attempts == [1, 2, 3, 4]


def test_a_timeout_fails_the_run(cluster, operator):
    @operator.effect(Thing, timeout=0.01)
    async def act(obj, ctx):
        await asyncio.Event().wait()

    cluster.apply(thing("a"))
    with Running(operator, cluster.kubeconfig):
        assert event(cluster, "a", "RunFailed") == "it ran for longer than 0.01 s"


def test_it_is_periodic_and_can_be_woken(cluster, operator):
    runs = {"periodic": 0, "woken": 0}

    @operator.effect(Thing, every=0.02)
    async def periodic(obj, ctx):
        runs["periodic"] += 1

    @operator.effect(Thing)
    async def woken(obj, ctx):
        runs["woken"] += 1

    cluster.apply(thing("a"))
    with Running(operator, cluster.kubeconfig):
        cluster.wait(lambda: runs["periodic"] > 3)
        assert runs["woken"] == 1
        woken.wake("absent")
        woken.wake("a", namespace=cluster.namespace)
        cluster.wait(lambda: runs["woken"] == 2)


def test_a_daemon_is_restarted_on_a_change_and_stopped_before_cleanup(cluster, operator):
    log = []

    @operator.effect(Thing, daemon=True, concurrency=1, status=[Thing])
    async def act(obj, ctx):
        ctx.status(obj, {"count": obj.spec.value})
        await ctx.flush()
        log.append(("start", obj.spec.value))
        try:
            await asyncio.Event().wait()
        finally:
            log.append(("stop", obj.spec.value))

    @act.cleanup
    async def clean(obj, ctx):
        log.append(("clean", obj.status.count))

    with Running(operator, cluster.kubeconfig):
        for name, value in (("b", 0), ("a", 1), ("a", 2)):
            cluster.apply(thing(name, value=value))
            cluster.wait(lambda value=value: ("start", value) in log)
            assert cluster.get(Thing, name).status.count == value
        cluster.delete(Thing, "a")
        cluster.wait(lambda: cluster.get(Thing, "a") is None)
    steps = ["start", "start", "stop", "start", "stop", "clean", "stop"]
    assert log == list(zip(steps, [0, 1, 1, 2, 2, 2, 0], strict=True))
    assert cluster.events() == []


def with_cleanup(operator, log, subject=Thing):
    @operator.effect(subject, status=[Thing])
    async def act(obj, ctx):
        log.append(("act", (await ctx.client.get(Thing, obj.metadata.name)).metadata.finalizers))
        ctx.status(obj, {"id": "outside"})

    @act.cleanup
    async def clean(obj, ctx):
        log.append(("clean", obj.status.id))
        if obj.spec.fail:
            ctx.condition(obj, "Cleaned", False)
            raise PermanentError("cannot clean up")

    return operator


def test_the_finalizer_comes_first_and_goes_only_after_a_cleanup(cluster, operator):
    log = []
    cluster.apply(thing("a", fail=True))
    run_once(with_cleanup(operator, log), cluster)
    cluster.delete(Thing, "a")
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
        assert finalizers(cluster) == [FINALIZER]
        assert cluster.get(Thing, "a").status.conditions[0].type == "Cleaned"
        cluster.patch(Thing, "a", {"spec": {"fail": False}})
        cluster.wait(lambda: cluster.get(Thing, "a") is None)
    assert log == [("act", [FINALIZER]), ("clean", "outside"), ("clean", "outside")]


def test_only_our_entry_changes_while_others_come_and_go(cluster, operator, relay):
    cluster.apply(thing("a"))
    cluster.patch(Thing, "a", {"metadata": {"finalizers": ["example.com/first"]}})
    with (
        relay.hold(verb="patch", times=1) as held,
        Running(with_cleanup(operator, []), relay.kubeconfig) as running,
    ):
        held.wait()
        cluster.patch(Thing, "a", {"metadata": {"finalizers": ["example.com/second"]}})
        held.release()
        running.settle()
        assert finalizers(cluster) == ["example.com/second", FINALIZER]
        cluster.patch(Thing, "a", {"metadata": {"finalizers": ["example.com/second"]}})
        cluster.wait(lambda: FINALIZER in finalizers(cluster))
        cluster.delete(Thing, "a")
        cluster.wait(lambda: finalizers(cluster) == ["example.com/second"])


def test_an_object_that_left_the_watch_is_cleaned_up_when_deleted_and_not_before(cluster, operator):
    log = []
    with_cleanup(operator, log, Watch(Thing, labels="managed"))
    cluster.apply(thing("a", labels={"managed": "yes"}))
    cluster.apply(thing("b"))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
        cluster.apply(thing("a"))
        running.settle()
        assert (len(log), finalizers(cluster, "b")) == (1, [])
        cluster.delete(Thing, "a")
        cluster.wait(lambda: cluster.get(Thing, "a") is None)
    assert log[1] == ("clean", "outside")


def test_a_finalizer_whose_cleanup_was_dropped_is_released(cluster, operator):
    cluster.apply(thing("a"))
    run_once(with_cleanup(operator, []), cluster)
    run_once(with_cleanup(Operator("effects-too"), []), cluster)
    later = Operator("effects")
    later.effect(Thing, name="act")(lambda obj, ctx: None)
    run_once(later, cluster)
    assert finalizers(cluster) == ["kubekin.dev/effects-too.act"]


def test_a_lifespan_shares_resources_and_runs_tasks(cluster, operator):
    log = []

    @operator.lifespan
    async def life(app):
        async def task():
            try:
                await asyncio.Event().wait()
            finally:
                log.append("task stopped")

        app.provide(log)
        app.start_task(task())
        yield
        log.append("closed")

    @operator.effect(Thing)
    async def act(obj, ctx):
        ctx.resource(list).append("used")

    cluster.apply(thing("a"))
    run_once(operator, cluster)
    assert log == ["used", "task stopped", "closed"]


def test_a_task_that_fails_stops_the_operator(cluster, operator):
    operator.effect(Thing, name="act")(lambda obj, ctx: None)

    @operator.lifespan
    async def life(app):
        app.start_task(app.client.get(CONFIG_MAP, "x"))
        yield

    with pytest.raises(KubekinError, match="needs a namespace"):
        with Running(operator, cluster.kubeconfig) as running:
            cluster.wait(running._ended.done)


def test_no_obsolete_finalizer_is_retried_until_all_have_been_tried(cluster, operator, relay):
    """Else slow refusals would follow each other without a pause, and `uninstall` never end."""
    operator.effect(Thing, name="act")(lambda obj, ctx: None)
    marked = {"metadata": {"finalizers": [f"kubekin.dev/{operator.name}.gone"]}}
    for name in "ab":
        cluster.apply(thing(name))
        cluster.patch(Thing, name, marked)
    with (
        relay.answer(500, verb="patch", name="a") as refusal,
        relay.hold(verb="patch", name="b") as slow,
        Running(operator, relay.kubeconfig) as running,
    ):
        instance = running._instance
        cluster.wait(lambda: [write.name for write in relay.writes] == ["a", "b"])
        assert not instance.engine.retries and not instance.finalizers._due
        refusal.release()
        slow.release()
        cluster.wait(lambda: not any(each.metadata.finalizers for each in cluster.list(Thing)))


def test_a_cleanup_does_not_overtake_the_run_that_it_undoes(cluster, operator):
    log, gate, seen = [], threading.Event(), []

    @operator.effect(Watch(Thing, labels="managed"))
    def act(obj, ctx):
        log.append("begun")
        gate.wait()
        log.append("made")

    act.cleanup(lambda obj, ctx: log.append("cleaned"))
    operator.effect(Thing, name="see")(lambda obj, ctx: seen.append(obj.metadata.name))
    cluster.apply(thing("a", labels={"managed": "yes"}))
    with Running(operator, cluster.kubeconfig) as running:
        cluster.wait(lambda: log)
        cluster.apply(thing("a"))
        cluster.delete(Thing, "a")
        cluster.apply(thing("later"))
        cluster.wait(lambda: "later" in seen)
        gate.set()
        running.settle()
    assert log == ["begun", "made", "cleaned"]


def test_status_claimed_before_a_miss_is_stored_even_from_a_task_group(cluster, operator):
    @operator.effect(Thing, reads=[CONFIG_MAP], status=[Thing], concurrency=1)
    async def act(obj, ctx):
        async def read():
            ctx.require(CONFIG_MAP, "absent")

        ctx.status(obj, {"id": "minted"})
        async with asyncio.TaskGroup() as group:
            group.create_task(read())

    for name in "ab":
        cluster.apply(thing(name))
    run_once(operator, cluster)
    assert ([each.status.id for each in cluster.list(Thing)], cluster.events()) == (
        ["minted"] * 2,
        [],
    )


def test_an_object_that_does_not_fit_gets_no_finalizer(cluster, operator):
    @resource(THING.api_version, kind="Thing")
    class Demanding(Resource):
        absent: str

    cluster.apply(thing("a"))
    assert run_once(with_cleanup(operator, [], Demanding), cluster) == []


def test_a_daemons_flush_ends_earlier_claims_and_does_not_restart_it(cluster, operator):
    starts = []

    @operator.effect(Watch(Thing, labels="daemon"), reads=[Thing], status=[Thing], daemon=True)
    async def act(obj, ctx):
        starts.append(obj.spec.value)
        ctx.status(ctx.require(Thing, "board"), obj.spec.value)
        await ctx.flush()
        await asyncio.Event().wait()

    values = [{"id": "x"}, {"count": 1}]
    cluster.apply(thing("board"))
    with Running(operator, cluster.kubeconfig) as running:
        for value in values:
            cluster.apply(thing("a", labels={"daemon": "yes"}, value=value))
            cluster.wait(lambda value=value: cluster.get(THING, "board")["status"] == value)
            running.settle()
    assert starts == values
