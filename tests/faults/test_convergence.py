"""`check_convergence` passes a sound operator, and catches each kind of faulty one."""

import contextlib
import secrets
import threading

import pytest

from engine.support import (
    CLUSTER_ROLE,
    CONFIG_MAP,
    SECRET,
    SERVICE,
    Thing,
    config_map,
    maker,
    manifest,
    names,
    thing,
    writes_to,
)
from kubekin import Kind, KubekinError, Operator, PermanentError, Watch
from kubekin._controlplane.waiting import wait
from kubekin.testing import check_convergence, crds_of
from kubekin.testing._convergence.life import Life
from kubekin.testing._convergence.mortal import Mortal
from kubekin.testing._convergence.slate import Slate


def setting(value):
    return lambda cluster: cluster.apply(thing("a", value=value))


def failure(operator, steps, cluster, **options):
    with pytest.raises(AssertionError) as caught:
        check_convergence(operator, steps, cluster=cluster, **options)
    return str(caught.value)


def owning(declare, *kinds):
    """An operator whose one child is `declare(obj, ctx)`."""
    operator = Operator("faulty")

    @operator.controller(Thing, owns=kinds or [CONFIG_MAP])
    def make(obj, ctx):
        ctx.own(declare(obj, ctx))

    return operator


def test_a_sound_operator_passes_and_nothing_is_left_or_lost(cluster):
    def create(cluster):
        service = manifest(SERVICE, "x", spec={"type": "NodePort", "ports": [{"port": 80}]})
        far = config_map("x", cluster.new_namespace())
        cluster.apply(thing("a", service, far, manifest(CLUSTER_ROLE, "converges")))

    def read_a_child_and_delete(cluster):
        assert cluster.get(SERVICE, "x")["spec"]["clusterIP"]
        cluster.delete(Thing, "a")

    def everything():
        kinds = (Kind("v1", "Namespace"), CONFIG_MAP, SERVICE, CLUSTER_ROLE)
        return {(kind, name) for kind in kinds for name in names(cluster, kind, "*")}

    cluster.apply(config_map("x"))
    before = everything()
    operator = maker(SERVICE, CONFIG_MAP, CLUSTER_ROLE, name="sound", reports=True)
    steps = [create, read_a_child_and_delete]
    assert len(check_convergence(operator, steps, cluster=cluster, rounds=4)) == 1 + 4
    assert everything() <= before
    assert names(cluster) == ["x"]


def test_state_in_a_closure_is_caught(cluster):
    def make_operator():
        first = {}
        return owning(
            lambda obj, ctx: config_map(
                "x", first=first.setdefault(obj.metadata.uid, obj.spec.value)
            )
        )

    text = failure(make_operator, [setting("old"), setting("new")], cluster, seed=7)
    assert text.startswith("the operator writes after a restart\nfault: none\n")
    assert "seed: 7" in text
    assert '.data.first: expected "old", found "new"' in text


def test_an_edge_triggered_effect_is_caught(cluster):
    operator = Operator("faulty")

    @operator.effect(Thing)
    async def note_changes(obj, ctx):
        if ctx.previous is not None and ctx.previous.spec.value != obj.spec.value:
            await ctx.client.apply(config_map("changed", obj.metadata.namespace))

    def create(cluster):
        cluster.apply(thing("a", value="old"))

    def edit(cluster):
        cluster.apply(thing("a", value="new"))

    text = failure(operator, [create, edit], cluster)
    assert "fault: the operator is down, during step 2 (edit)\n" in text
    assert text.endswith("/changed is missing")


def test_two_writes_that_must_both_land_are_caught_by_a_kill(cluster):
    operator = Operator("faulty")

    @operator.effect(Thing)
    async def make_both(obj, ctx):
        if await ctx.client.get(CONFIG_MAP, "first") is None:
            try:
                await ctx.client.apply(config_map("first"))
            finally:  # enough for a lost answer, but a killed process runs no `finally`
                await ctx.client.apply(config_map("second"))

    text = failure(operator, [setting("any")], cluster)
    assert "fault: killed after write 1, during step 1\n" in text
    assert text.endswith("/second is missing")


def test_a_decision_made_once_is_caught_by_a_stale_watch(cluster):
    operator = Operator("faulty")

    @operator.controller(Thing, reads=[SECRET], owns=[CONFIG_MAP])
    def make(obj, ctx):
        stored = ctx.get(CONFIG_MAP, "x")
        ctx.own(config_map("x", **stored["data"]) if stored else decide(ctx))

    def decide(ctx):
        return config_map("x", tls=str(ctx.get(SECRET, "tls") is not None))

    steps = [lambda cluster: cluster.apply(manifest(SECRET, "tls")), setting("any")]
    text = failure(operator, steps, cluster)
    assert "fault: the watch of secrets is stale, during step 1 and step 2\n" in text
    assert '.data.tls: expected "True", found "False"' in text


def test_random_names_are_caught_on_a_control_plane_of_its_own():
    text = failure(owning(lambda *_: config_map(secrets.token_hex(4))), [setting("any")], None)
    assert text.startswith("the operator writes after a restart\n")
    assert " is missing" in text
    assert " is extra" in text


def test_output_that_never_settles_is_caught(cluster):
    def counting(obj, ctx):
        stored = ctx.get(CONFIG_MAP, "x")
        return config_map("x", n=str(int(stored["data"]["n"]) + 1 if stored else 0))

    text = failure(owning(counting), [setting("any")], cluster)
    assert text.startswith("the operator never settles\n")
    assert "/x .data.n: expected" in text


def test_a_minted_value_needs_a_mask_and_is_not_shown(cluster):
    def minting(obj, ctx):
        stored = ctx.get(SECRET, "x")
        return manifest(SECRET, "x", data=stored["data"] if stored else {"a": secrets.token_hex()})

    operator, steps = owning(minting, SECRET), [setting("any")]
    *_, difference, advice = failure(operator, steps, cluster).splitlines()
    assert difference.endswith(".data.a: expected [secret], found [secret]")
    assert "mask=" in advice
    check_convergence(operator, steps, cluster=cluster, mask=lambda o: o.pop("data", 0), rounds=1)


def test_a_mask_may_return_its_argument_but_no_copy(cluster):
    operator, steps = owning(lambda *_: config_map("x")), [setting("any")]
    with pytest.raises(KubekinError, match="edit its argument in place"):
        check_convergence(operator, steps, cluster=cluster, mask=lambda o: o | {"data": {}})
    check_convergence(operator, steps, cluster=cluster, mask=lambda o: o, rounds=1)


def test_an_operator_that_only_crashes_is_caught(cluster):
    text = failure(owning(lambda obj, ctx: {}["oops"]), [setting("any")], cluster)
    assert text.startswith("a function keeps raising\nfault: none\n")
    assert "/a: KeyError: 'oops'" in text


def test_a_failure_that_is_meant_is_no_crash(cluster):
    def refuse(obj, ctx):
        raise PermanentError("not this one")

    assert check_convergence(owning(refuse), [setting("any")], cluster=cluster, rounds=1)


def test_steps_that_make_no_subject_are_caught(cluster):
    idle = Operator("idle")
    idle.controller(Watch(Thing, labels={"never": "set"}), name="wait")(lambda obj, ctx: None)
    assert failure(idle, [setting("any")], cluster).startswith("no function ran\n")


def test_an_async_step_is_refused(cluster):
    async def create(cluster):
        cluster.apply(thing("a"))

    with pytest.raises(KubekinError, match="a step must be a plain function"):
        check_convergence(maker(), [create], cluster=cluster)


def test_a_generated_name_removes_no_older_object_with_its_prefix(cluster):
    def generate(any_cluster):
        meta = {"generateName": "job-", "namespace": cluster.namespace}
        return any_cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta})

    older = generate(cluster)["metadata"]["name"]
    with pytest.raises(ZeroDivisionError):
        check_convergence(maker(), [generate, lambda _: 1 / 0], cluster=cluster)
    assert names(cluster) == [older]


def test_a_step_that_fails_names_the_round(cluster):
    def look(cluster):
        assert names(cluster) == ["never"]

    with pytest.raises(AssertionError) as caught:
        check_convergence(maker(), [setting("any"), look], cluster=cluster)
    assert caught.value.__notes__ == ["fault: none\nseen at: step 2 (look)\nseed: 0"]


def test_an_object_from_before_is_neither_reset_nor_removed(cluster):
    def edit(steps_cluster):
        steps_cluster.apply(config_map("x", cluster.namespace, new="1"))

    cluster.apply(config_map("x"))
    with pytest.raises(KubekinError, match=r"a step changed configmaps \S+/x, which no step made"):
        check_convergence(maker(), [edit], cluster=cluster)
    assert names(cluster) == ["x"]


@pytest.mark.parametrize(
    ("operator", "steps", "rounds", "message"),
    [
        ("sites.py", [print], None, "operator must be an Operator"),
        (maker(), print, None, "steps must be a list of functions"),
        (maker(), [], None, "steps must be a list of functions"),
        (maker(), [config_map("x")], None, "steps must be a list of functions"),
        (maker(), [print], 0, "rounds must be at least 1"),
    ],
)
def test_a_mistaken_call_says_so(operator, steps, rounds, message):
    with pytest.raises(KubekinError, match=message):
        check_convergence(operator, steps, rounds=rounds)


def test_after_the_fatal_write_nothing_lands_and_no_effect_finishes(cluster):
    operator, finished, thread_ended = maker(), [], threading.Event()

    @operator.effect(Thing)
    def outlast(obj, ctx):
        wait(lambda: life.dead)
        thread_ended.set()
        finished.append(ctx.wait(ctx.client.get(CONFIG_MAP, "child-0")))

    cluster.apply(thing("a", *(config_map(f"child-{n}") for n in range(10))))
    life = Life(lambda kubeconfig: Mortal(operator, kubeconfig, None), cluster.kubeconfig)
    life.is_fatal = lambda write: len(life.writes) == 3
    life.start()
    assert thread_ended.wait(30)
    life.close()
    assert [write.code for write in cluster.writes()] == [201] * 3
    assert finished == []


def test_a_write_that_a_timer_makes_while_the_state_is_read_is_not_missed(cluster, monkeypatch):
    late = threading.Event()
    read = Slate.read

    def declare(obj, ctx):
        if not late.is_set():
            ctx.requeue(0.05)
        return config_map("x", late=str(late.is_set()))

    def read_and_be_overtaken(slate, **options):
        objects = read(slate, **options)
        for place in objects:
            if place.resource == "configmaps" and not late.is_set():
                late.set()
                where = {"name": place.name, "namespace": place.namespace}
                wait(lambda w=where: cluster.get(CONFIG_MAP, **w)["data"] == {"late": "True"})
        return objects

    monkeypatch.setattr(Slate, "read", read_and_be_overtaken)
    check_convergence(owning(declare), [setting(1)], cluster=cluster, rounds=1)
    assert late.is_set()


def hurry_through_refusals(operator, cluster, **match):
    """Refuse a write until its backoff is long, and then let one hurried retry pass."""
    life = Life(lambda kubeconfig: Mortal(operator, kubeconfig, None), cluster.kubeconfig)
    with contextlib.closing(life):
        with life.relay.answer(500, **match):
            life.start()
            for _ in range(12):
                life.settle()
                assert life.operator.hurry()
            life.settle()
        life.operator.hurry()
        life.settle()


def test_the_retry_of_a_status_object_is_hurried(cluster, monkeypatch):
    monkeypatch.setenv("POD_NAME", "op")
    monkeypatch.setenv("POD_NAMESPACE", cluster.namespace)
    operator = Operator("hurried")
    subject = Watch(Thing, namespaces=[cluster.namespace])
    operator.load(subject, name="load", operation="serve")(lambda obj, ctx: None)
    cluster.install_crds(*crds_of(operator))
    cluster.apply(thing("a"))
    hurry_through_refusals(operator, cluster, verb="create", resource="thingpodstatuses")
    assert [write.code for write in writes_to(cluster, "thingpodstatuses")] == [201]


def test_the_retry_of_an_obsolete_finalizer_is_hurried(cluster):
    cluster.apply(thing("a"))
    cluster.patch(Thing, "a", {"metadata": {"finalizers": ["kubekin.dev/hurried.gone"]}})
    hurry_through_refusals(maker(CONFIG_MAP, name="hurried"), cluster, verb="patch")
    assert not cluster.get(Thing, "a").metadata.finalizers
