from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from kubekin import Kind, KubekinError, Operator, Struct, Watch, derived, index
from kubekin.models.core_v1 import ConfigMap, Namespace, Service
from kubekin.models.gateway_v1 import Gateway
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.models.networking_v1 import Ingress
from kubekin.testing import Running, crds_of, simulate
from tools.support import (
    DEPLOYMENT,
    PASSWORD,
    Order,
    config_map,
    deployment,
    ingress,
    manifest,
    operator,
    order,
    secret,
    service,
)


def controlling(function, subject=Order, **declarations):
    made = Operator("test")
    made.controller(subject, name="it", **declarations)(function)
    return made


def places(objects):
    return [f"{each.metadata.namespace}/{each.metadata.name}" for each in objects]


def ready(sim, name="a"):
    [condition] = sim.get(Order, name).status.conditions
    return condition.status, condition.reason


def test_children_and_status_follow_each_change():
    sim = simulate(operator, [order("a", config_map("x"), config_map("y", "far")), config_map("z")])
    assert places(sim.children(ConfigMap)) == ["default/x", "far/y"]
    assert places(sim.list(ConfigMap, namespace="default")) == ["default/x", "default/z"]
    assert ready(sim) == ("True", "Filled")

    sim.apply(order("a", config_map("y", "far", other="data")))
    assert [child.data for child in sim.children(ConfigMap)] == [{"other": "data"}]
    assert sim.get(Order, "a").status.conditions[0].observed_generation == 2

    sim.patch(ConfigMap, "y", {"data": {"other": "edited", "more": "theirs"}}, namespace="far")
    assert sim.get(ConfigMap, "y", namespace="far").data == {"other": "data", "more": "theirs"}

    sim.delete(ConfigMap, "y", namespace="far")
    assert places(sim.children(ConfigMap)) == ["far/y"]

    sim.delete(Order, "a")
    assert places(sim.list(ConfigMap)) == ["default/z"]
    assert sim.events() == []


def test_it_ends_as_a_real_cluster_does(cluster, namespace):
    shared = config_map("shared")
    steps = [
        [ingress("in"), config_map("taken"), order("a", shared, config_map("x"), publishes="in")],
        [order("b", shared, config_map("x", other="content")), order("c", shared)],
        [order("d", config_map("taken"))],
        [order("a", config_map("y"))],
    ]

    def state(world):
        orders = world.list(Order, namespace=namespace)
        maps = world.list(ConfigMap, namespace=namespace)
        return (
            {o.metadata.name: [(c.status, c.reason) for c in o.status.conditions] for o in orders},
            {m.metadata.name: (m.data, len(m.metadata.owner_references or ())) for m in maps},
            world.get(Ingress, "in", namespace=namespace).status.load_balancer.ingress
            if world.get(Ingress, "in", namespace=namespace).status.load_balancer
            else None,
        )

    sim = simulate(operator)
    with Running(operator, cluster.kubeconfig, namespaces=[namespace]) as running:
        for step in steps:
            for each in step:
                each["metadata"] = each["metadata"] | {"namespace": namespace}
                cluster.apply(each)
                running.settle()
                sim.apply(each)
            cluster.wait(lambda: state(cluster) == state(sim))
    assert state(sim)[1] == {
        "shared": ({"key": "value"}, 2),
        "taken": ({"key": "value"}, 0),
        "x": ({"other": "content"}, 1),
        "y": ({"key": "value"}, 1),
    }


def test_an_object_that_was_read_can_be_applied_again_without_taking_its_status():
    sim = simulate(operator, [secret("s"), order("a", copies="s")])
    found = sim.get(Order, "a")
    assert found.status.note == PASSWORD
    spec = msgspec.structs.replace(found.spec, copies=None)
    sim.apply(msgspec.structs.replace(found, spec=spec))
    assert sim.get(Order, "a").status.note is None


def test_nothing_is_defaulted_or_validated():
    sim = simulate(operator, order("a", deployment("NOT A NAME")))
    assert sim.get(DEPLOYMENT, "NOT A NAME")["spec"] == deployment("")["spec"]


def test_a_stranger_is_left_alone_until_its_name_is_free():
    sim = simulate(operator, [config_map("x", mine="yes"), order("a", config_map("x"))])
    assert sim.get(ConfigMap, "x").data == {"mine": "yes"}
    assert [(event.reason, event.warning) for event in sim.events("a")] == [("NameTaken", True)]
    sim.delete(ConfigMap, "x")
    assert ready(sim) == ("True", "Filled")


def test_waiting_is_no_error():
    sim = simulate(operator, order("a", config_map("x"), requires="web"))
    assert sim.children(ConfigMap) == []
    sim.apply(service("web"))
    assert places(sim.children(ConfigMap)) == ["default/x"]


def test_each_timer_fires_at_its_own_time():
    seen = []

    def tick(order, ctx):
        seen.append(ctx.now.strftime("%H:%M"))
        ctx.event("Tick", seen[-1])
        ctx.requeue(timedelta(hours=1))

    sim = simulate(controlling(tick), order("a"), now=datetime(2030, 1, 1, tzinfo=UTC))
    sim.advance(timedelta(minutes=150))
    sim.advance(1800)
    assert seen == [event.message for event in sim.events()] == ["00:00", "01:00", "02:00", "03:00"]
    assert sim.now == datetime(2030, 1, 1, 3, tzinfo=UTC)


def counts_up(order, ctx):
    ctx.status(order, {"note": f"{order.status and order.status.note}+"})


def renames_its_child(order, ctx):
    numbers = [int(each.metadata.name) for each in ctx.list(ConfigMap)]
    ctx.own(config_map(str(max(numbers, default=0) + 1)))


def doubles_its_children(order, ctx):
    for number in range(2 * len(ctx.list(ConfigMap)) + 1):
        ctx.own(config_map(str(number)))


def changes_its_child(order, ctx):
    found = ctx.get(ConfigMap, "x")
    ctx.own(config_map("x", key=f"{found and found.data['key']}+"))


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (counts_up, "status.note of Order default/a"),
        (changes_its_child, "ConfigMap default/x"),
        (renames_its_child, "ConfigMap default/"),
        (doubles_its_children, "ConfigMap default/"),
    ],
)
def test_output_that_never_settles_fails(function, named):
    with pytest.raises(AssertionError, match=f"'it' never settles.*{named}"):
        simulate(controlling(function, owns=[ConfigMap], status=[Order]), order("a"))


def test_two_controllers_that_undo_each_other_fail():
    def noting(note):
        def write(order, ctx):
            ctx.status(order, {"note": note})

        return write

    made = controlling(noting("one"), status=[Order])
    made.controller(Order, name="other", status=[Order])(noting("two"))
    with pytest.raises(AssertionError, match=r"never settles.*keeps changing status\.note"):
        simulate(made, order("a"))


@pytest.mark.parametrize(("stages", "subjects"), [(10, 1), (99, 1), (40, 40)])
def test_a_state_machine_runs_to_its_end_while_the_clock_stands(stages, subjects):
    def step(order, ctx):
        done = int(order.status.note) if order.status else 0
        ctx.status(order, {"note": str(min(done + 1, stages))})

    made = controlling(step, status=[Order])

    @made.controller(reads=[Order], owns=[ConfigMap])
    def total(ctx):
        done = sum(int(each.status.note) for each in ctx.list(Order) if each.status)
        ctx.own(config_map("total", "default", done=str(done)))

    start = datetime(2030, 1, 1, tzinfo=UTC)
    sim = simulate(made, [order(f"o{n}") for n in range(subjects)], now=start)
    assert sim.get(ConfigMap, "total").data == {"done": str(stages * subjects)}
    assert sim.now == start


def test_a_child_that_the_test_keeps_editing_is_damped_as_on_a_cluster():
    sim = simulate(operator, order("a", config_map("x")))
    for _ in range(8):
        sim.patch(ConfigMap, "x", {"data": {"key": "edited"}})
    assert [event.reason for event in sim.events("x")] == ["Fight"]
    sim.advance(60)
    assert sim.get(ConfigMap, "x").data == {"key": "value"}


@derived
def names(ctx):
    return [each.metadata.name for each in ctx.list(Service)]


@pytest.mark.parametrize(
    ("mutate", "named"),
    [
        (lambda order, ctx: order.spec.children.append({}), "Order default/a"),
        (lambda order, ctx: ctx.get(Service, "web").spec.ports.clear(), "Service default/web"),
        (lambda order, ctx: ctx.list(Service)[0].metadata.labels.update(a="b"), "Service default/"),
        (lambda order, ctx: ctx.list(DEPLOYMENT)[0]["spec"].clear(), "Deployment default/d"),
        (lambda order, ctx: names(ctx).append("more"), r"the result of names\(\)"),
    ],
)
def test_a_function_that_changes_what_it_read_fails(mutate, named):
    objects = [order("a"), service("web"), deployment("d")]
    with pytest.raises(AssertionError, match=f"'it', run for Order default/a, changed {named}"):
        simulate(controlling(mutate, reads=[Service, DEPLOYMENT]), objects, strict=False)


def test_a_function_s_exception_is_raised_unless_told_otherwise():
    with pytest.raises(ValueError, match="out of stock") as caught:
        simulate(operator, order("a", fails=True))
    assert caught.traceback[-1].name == "fill"
    assert "run for Order default/a" in caught.value.__notes__[0]

    sim = simulate(operator, order("a", config_map("x")), strict=False)
    sim.apply(order("a", fails=True))
    assert places(sim.children(ConfigMap)) == ["default/x"]
    assert [(e.reason, e.message) for e in sim.events()] == [
        ("RunFailed", "ValueError: out of stock")
    ]


def test_an_object_that_does_not_fit_fails():
    with pytest.raises(AssertionError, match=r"does not fit the model Order.*spec\.fails"):
        simulate(operator, order("a", fails="perhaps"))


def test_indexes_selectors_settings_and_dynamic_reads_work_and_effects_do_not_run():
    class Settings(Struct):
        home: str = "default"

    @index(Service)
    def by_team(service):
        return service.metadata.labels.get("team")

    made = Operator("test", settings=Settings)
    ran = []
    made.effect(Service, name="outside")(lambda service, ctx: ran.append(service))

    @made.controller(
        by_team, reads=[Watch(Namespace, labels="open")], owns=[ConfigMap], dynamic=True
    )
    def directory(team, ctx):
        counts = [ctx.lookup(by_team, team), ctx.list(Namespace), ctx.list(DEPLOYMENT)]
        ctx.own(config_map(team, ctx.settings(Settings).home, n=str([*map(len, counts)])))

    def of_team(name):
        return Service(metadata=ObjectMeta(name=name, labels={"team": "red"}))

    objects = [of_team("a"), of_team("b"), deployment("d"), manifest("v1", "Namespace", "n")]
    sim = simulate(made, objects, settings=Settings(home="hq"))
    assert sim.get(ConfigMap, "red", namespace="hq").data == {"n": "[2, 0, 1]"}
    sim.patch(Namespace, "n", {"metadata": {"labels": {"open": "yes"}}})
    sim.patch(Service, "a", {"metadata": {"labels": None}})
    sim.delete(DEPLOYMENT, "d")
    assert sim.get(ConfigMap, "red", namespace="hq").data == {"n": "[1, 1, 0]"}
    assert ran == []


def test_a_condition_goes_into_a_gateway_s_listener():
    def mark(gateway, ctx):
        ctx.condition(gateway, "Marked", True, within=("listeners", "web"))

    listener = {"name": "web", "attachedRoutes": 0, "conditions": []}
    spec = {"gatewayClassName": "c", "listeners": []}
    given = manifest("gateway.networking.k8s.io/v1", "Gateway", "g", spec=spec)
    given["status"] = {"listeners": [listener]}
    sim = simulate(controlling(mark, Gateway, status=[Gateway]), given)
    assert [c.type for c in sim.get(Gateway, "g").status.listeners[0].conditions] == ["Marked"]


def test_a_crd_among_the_objects_tells_the_scope_and_schema_of_a_kind():
    [crd] = crds_of(operator)
    crd["spec"]["scope"] = "Cluster"
    kind = Kind("tools.test/v1", "Order")

    def report(order, ctx):
        ctx.status(order, {"note": "kept", "unknown": "dropped"})

    sim = simulate(controlling(report, kind, status=[kind]), [order("a"), crd])
    [found] = sim.list(kind)
    assert "namespace" not in found["metadata"]
    assert found["status"] == {"note": "kept"}


@pytest.mark.parametrize(
    ("deed", "message"),
    [
        (lambda sim: sim.apply({"kind": "Order"}), "has no apiVersion"),
        (lambda sim: sim.apply(ConfigMap()), "has no metadata.name"),
        (lambda sim: sim.apply(ConfigMap), "not a class"),
        (lambda sim: sim.apply(order("a") | {"apiVersion": "tools.test/v2"}), "only a server conv"),
        (lambda sim: sim.apply("absent.yaml"), "cannot read absent.yaml"),
        (lambda sim: sim.patch(Order, "absent", {}), "there is no Order default/absent"),
        (lambda sim: sim.delete(Order, "absent"), "there is no Order default/absent"),
        (lambda sim: sim.advance(-1), "only moves forward"),
    ],
)
def test_a_mistake_in_a_test_is_named(deed, message):
    with pytest.raises(KubekinError, match=message):
        deed(simulate(operator))


def test_patch_status_takes_what_goes_under_status():
    sim = simulate(operator, deployment("web"))
    with pytest.raises(KubekinError, match='takes what goes under "status"'):
        sim.patch_status(DEPLOYMENT, "web", {"status": {"replicas": 1}})
    # A status may have a field of that name.
    for status in ({"status": "fine"}, {"status": {"a": "b"}, "replicas": 1}):
        sim.patch_status(DEPLOYMENT, "web", status)
        assert sim.get(DEPLOYMENT, "web")["status"] == status


def test_require_gives_the_object_or_names_the_miss():
    sim = simulate(operator, config_map("x", "far"))
    assert sim.require(ConfigMap, "x", namespace="far").data == {"key": "value"}
    with pytest.raises(LookupError, match=r"^there is no ConfigMap default/x$"):
        sim.require(ConfigMap, "x")


def test_a_misspelt_field_of_a_defined_kind_is_told_once(caplog):
    condition = {"type": "A", "status": "True", "reason": "B", "message": ""}
    condition["lastTransitionTime"] = "2030-01-01T00:00:00Z"
    free = order("free", config_map("x"), options={"adopt": False})
    sim = simulate(operator, [free, order("a", read="web"), service("web") | {"unknown": 1}])
    sim.patch_status(Order, "a", {"conditions": [condition | {"Reason": "B"}]})
    sim.patch(Order, "a", {"spec": {"read": None}})
    told = [
        "spec.read is not a field of Order, so it is ignored; the nearest name is reads",
        "status.conditions[].Reason is not a field of Order, so it is ignored; "
        "the nearest name is reason",
    ]
    events = [event for event in sim.events() if event.reason == "UnknownField"]
    assert [(e.name, e.warning, e.message) for e in events] == [("a", True, text) for text in told]
    assert f"Order default/a: {told[0]}" in caplog.messages
