"""Status is borrowed, not taken."""

from datetime import UTC, datetime

import pytest

from engine.support import (
    GROUP,
    INGRESS,
    THING,
    Thing,
    allow,
    assert_quiet,
    event,
    manifest,
    run_once,
    thing,
    writes_to,
)
from kubekin import Kind, Operator, Watch
from kubekin.testing import Cluster, Running

BOARD = Kind(f"{GROUP}/v1", "Board")
TEXT = {"type": "string"}
MINE = "example.com/mine"


def record(*required, **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def array(items, *keys, **more):
    keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)}
    return {"type": "array", "items": items, **(keyed if keys else {}), **more}


CONDITION = record(
    *("type", "status", "reason", "message", "lastTransitionTime"),
    **dict.fromkeys(("type", "status", "reason", "lastTransitionTime"), TEXT),
    message={**TEXT, "maxLength": 100},
    observedGeneration={"type": "integer"},
)
KEYED = array(CONDITION, "type", maxItems=3)
PARENT = record(
    "controllerName",
    parentRef=record(name=TEXT, kind={**TEXT, "default": "Gateway"}),
    controllerName=TEXT,
    conditions=KEYED,
)
LISTENER = record("name", "routes", name=TEXT, routes={"type": "integer"}, conditions=KEYED)
FIELDS = {
    "a": TEXT,
    "b": TEXT,
    "addresses": array(TEXT),
    "balancer": record(addresses=array(TEXT)),
    "conditions": array(CONDITION),
    "parents": array(PARENT),
    "listeners": array(LISTENER, "name"),
}


def crd(kind, fields, *, subresource=True):
    plural = f"{kind.kind.lower()}s"
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": record(spec=record(title=TEXT), status=record(**fields))},
        "subresources": {"status": {}} if subresource else {},
    }
    names = {"kind": kind.kind, "plural": plural}
    spec = {"group": kind.group, "scope": "Namespaced", "names": names, "versions": [version]}
    crds = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    return manifest(crds, f"{plural}.{kind.group}", spec=spec)


@pytest.fixture(scope="module", autouse=True)
def _boards(control_plane):
    Cluster(control_plane).install_crds(crd(BOARD, FIELDS))


@pytest.fixture
def board(cluster):
    """The status of the related object, read afresh on each call."""
    cluster.create(manifest(BOARD, "board", spec={"title": "a board"}))
    return lambda: cluster.get(BOARD, "board").get("status", {})


def reporter(kind=BOARD, entries=None):
    """Claims `spec.value` on the object named `board`, and copies any error into its own status."""
    operator = Operator("reporter")

    @operator.controller(Thing, status=[Thing, Watch(kind, entries=entries)])
    def report(obj, ctx):
        if obj.spec.fail:
            raise RuntimeError("told to fail")
        if obj.spec.value and (target := ctx.get(kind, "board")):
            error = ctx.status(target, obj.spec.value, **obj.spec.options).error
            ctx.status(obj, {"errors": {error.reason: error.message} if error else None})

    return operator


def condition(type, status="True", **more):
    return {"type": type, "status": status, "reason": "Because", "message": "", **more}


def theirs(type, **more):
    return condition(type, lastTransitionTime="2020-01-01T00:00:00Z", **more)


def types(conditions):
    return [each["type"] for each in conditions]


def errors(cluster, name):
    return cluster.get(THING, name).get("status", {}).get("errors", {})


@pytest.mark.parametrize("while_down", [False, True], ids=["running", "down"])
def test_claims_merge_and_each_is_withdrawn_alone(cluster, board, while_down):
    cluster.patch_status(BOARD, "board", {"addresses": ["theirs"]})
    for name in "ab":
        cluster.apply(thing(name, value={name: "set"}))
    assert len(run_once(reporter(), cluster)) == 1
    assert board() == {"a": "set", "b": "set", "addresses": ["theirs"]}
    assert_quiet(reporter(), cluster)
    for name, left in (("a", {"b": "set"}), ("b", {})):
        if while_down:
            cluster.delete(Thing, name)
        with Running(reporter(), cluster.kubeconfig) as running:
            running.settle()
            cluster.delete(Thing, name)
            running.settle()
        assert board() == {**left, "addresses": ["theirs"]}
    assert cluster.get(BOARD, "board")["metadata"].keys().isdisjoint({"labels", "annotations"})


def test_the_last_claim_is_withdrawn_without_a_refusal(cluster, board):
    cluster.apply(thing("a", value={"a": "set"}))
    run_once(reporter(), cluster)
    cluster.delete(Thing, "a")
    assert [write.code for write in run_once(reporter(), cluster)] == [200]
    assert board() == {}


def test_the_older_subject_wins_a_field_and_the_other_is_told(cluster, board):
    for name in "ab":
        cluster.apply(thing(name, value={"a": name}))
    run_once(reporter(), cluster)
    assert board() == {"a": "a"}
    assert f"status.a is claimed by Thing {cluster.namespace}/a" in errors(cluster, "b")["Conflict"]
    assert run_once(reporter(), cluster) == []


def test_a_managed_field_is_a_conflict_unless_forced(cluster, board):
    cluster.patch_status(BOARD, "board", {"a": "theirs"}, manager="rival")
    cluster.apply(thing("a", value={"a": "ours", "b": "ours"}))
    with Running(reporter(), cluster.kubeconfig) as running:
        running.settle()
        assert board() == {"a": "theirs", "b": "ours"}
        assert "status.a is managed by 'rival'" in event(cluster, "a", "Conflict")
        assert errors(cluster, "a").keys() == {"Conflict"}
        cluster.patch(Thing, "a", {"spec": {"options": {"force": True}}})
        running.settle()
    assert (board(), errors(cluster, "a")) == ({"a": "ours", "b": "ours"}, {})


def test_a_value_on_an_object_without_recorded_managers_is_somebody_elses(cluster, board):
    cluster.patch(BOARD, "board", {"metadata": {"managedFields": [{}]}})
    assert "managedFields" not in cluster.patch_status(BOARD, "board", {"a": "theirs"})["metadata"]
    cluster.apply(thing("a", value={"a": "ours", "b": "ours"}))
    run_once(reporter(), cluster)
    assert board() == {"a": "theirs", "b": "ours"}


def test_a_forced_empty_list_clears_it_and_leaves_no_husk(cluster, board):
    cluster.patch_status(BOARD, "board", {"balancer": {"addresses": ["theirs"]}})
    value = {"balancer": {"addresses": []}, "a": "set"}
    cluster.apply(thing("a", value=value, options={"force": True}))
    assert len(run_once(reporter(), cluster)) == 1
    assert board() == {"a": "set"}
    assert_quiet(reporter(), cluster)


def test_force_belongs_to_one_claim(cluster, board):
    cluster.patch_status(BOARD, "board", {"a": "theirs", "b": "theirs"})
    cluster.apply(thing("a", value={"a": "ours"}, options={"force": True}))
    cluster.apply(thing("b", value={"b": "ours"}))
    run_once(reporter(), cluster)
    assert board() == {"a": "ours", "b": "theirs"}


def test_a_successors_value_survives_our_withdrawal(cluster):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    cluster.apply(manifest(INGRESS, "board", spec={"defaultBackend": backend}))

    def address(ip):
        return {"loadBalancer": {"ingress": [{"ip": ip}]}}

    cluster.apply(thing("a", value=address("192.0.2.1")))
    run_once(reporter(INGRESS), cluster)
    assert cluster.get(INGRESS, "board")["status"] == address("192.0.2.1")
    cluster.patch_status(INGRESS, "board", address("192.0.2.2"))
    cluster.delete(Thing, "a")
    assert run_once(reporter(INGRESS), cluster) == []


def test_order_in_addresses_and_conditions_is_no_difference(cluster, board):
    value = {"addresses": ["1", "2"], "conditions": [condition("A"), condition("B")]}
    cluster.apply(thing("a", value=value))
    run_once(reporter(), cluster)
    cluster.patch_status(BOARD, "board", {k: v[::-1] for k, v in board().items()})
    assert_quiet(reporter(), cluster)


def test_a_field_stays_while_its_claimant_raises_after_a_restart(cluster, board, caplog):
    for name in "ab":
        cluster.apply(thing(name, value={name: "old"}))
    run_once(reporter(), cluster)
    cluster.apply(thing("a", fail=True))
    cluster.apply(thing("b", value={"b": "new"}))
    with Running(reporter(), cluster.kubeconfig) as running:
        running.settle()
        assert board() == {"a": "old", "b": "new"}
        assert f"waiting for Thing {cluster.namespace}/a" in caplog.text
        cluster.apply(thing("a"))
        running.settle()
    assert board() == {"b": "new"}


def test_a_restart_that_waits_for_nothing_lasting_does_not_warn(cluster, board, caplog):
    for name in "ab":
        cluster.apply(thing(name, value={name: "set"}))
    run_once(reporter(), cluster)
    assert_quiet(reporter(), cluster)
    assert "kept until" not in caplog.text


def test_waiting_for_the_watch_of_another_controller_does_not_warn(cluster, board, relay, caplog):
    operator = Operator("reporter")

    @operator.controller(Thing, status=[BOARD])
    def report(obj, ctx):
        ctx.status(ctx.require(BOARD, "board"), {"a": f"{len(ctx.problems())} problems"})

    @operator.controller(INGRESS)
    def other(obj, ctx):
        pass

    cluster.apply(thing("a"))
    run_once(operator, cluster)
    held = relay.hold(verb="list", resource="ingresses")
    with Running(operator, relay.kubeconfig) as running:
        with held:
            cluster.wait(lambda: running.runs)
        running.settle()
    assert board() == {"a": "0 problems"}
    assert "kept until" not in caplog.text


def test_instances_with_different_limits_keep_each_others_claims(cluster, board):
    for name in "ab":
        cluster.apply(thing(name, value={name: "set"}, labels={"team": name}))
    for name in "aba":
        run_once(reporter(), cluster, selector={"team": name})
    assert board() == {"a": "set", "b": "set"}
    cluster.delete(Thing, "a")
    run_once(reporter(), cluster, selector="team=a")
    assert board() == {"b": "set"}
    cluster.delete(Thing, "b")
    run_once(reporter(), cluster)
    assert board() == {}


def test_plain_conditions_are_shared_with_others(cluster, board):
    operator = reporter(entries={"conditions.type": ["Ours"]})
    cluster.patch_status(BOARD, "board", {"conditions": [theirs("Theirs")]})
    cluster.apply(thing("a", value={"conditions": [condition("Ours")]}))
    run_once(operator, cluster)
    assert types(board()["conditions"]) == ["Theirs", "Ours"]
    cluster.patch_status(BOARD, "board", {"conditions": [*board()["conditions"], theirs("More")]})
    assert_quiet(operator, cluster)
    cluster.delete(Thing, "a")
    run_once(operator, cluster)
    assert board() == {"conditions": [theirs("Theirs"), theirs("More")]}


def test_an_undeclared_plain_condition_asks_to_be_declared(cluster, board, caplog):
    cluster.patch_status(BOARD, "board", {"conditions": [theirs("Theirs")]})
    claimed = [condition("Ours"), condition("Theirs", "False")]
    cluster.apply(thing("a", value={"conditions": claimed}))
    with Running(reporter(), cluster.kubeconfig) as running:
        running.settle()
        assert "entries={'conditions.type': 'Ours'}" in caplog.text
        assert "[type=Theirs] was written by someone else" in errors(cluster, "a")["Conflict"]
        assert types(board()["conditions"]) == ["Theirs", "Ours"]
        cluster.delete(Thing, "a")
        running.settle()
    assert board() == {"conditions": [theirs("Theirs")]}


def test_exactly_our_stale_parents_go(cluster, board):
    operator = reporter(entries={"parents.controllerName": MINE})

    def parent(name, controller=MINE, conditions=None):
        entry = {"parentRef": {"name": name}, "controllerName": controller}
        return {**entry, "conditions": conditions or [condition("Accepted")]}

    def parents():
        return [(p["parentRef"]["name"], p["controllerName"]) for p in board()["parents"]]

    cluster.patch_status(BOARD, "board", {"parents": [parent("one", "other", [theirs("A")])]})
    foreign = board()["parents"][0]
    cluster.apply(thing("a", value={"parents": [parent("one"), parent("two")]}))
    run_once(operator, cluster)
    assert parents() == [("one", "other"), ("one", MINE), ("two", MINE)]
    assert_quiet(operator, cluster)
    cluster.apply(thing("a", value={"parents": [parent("two")]}))
    run_once(operator, cluster)
    assert parents() == [("one", "other"), ("two", MINE)]
    cluster.delete(Thing, "a")
    run_once(operator, cluster)
    assert board() == {"parents": [foreign]}


def test_a_condition_inside_someone_elses_entry(cluster, board):
    operator = Operator("guest")

    @operator.controller(Thing, status=[BOARD])
    def report(obj, ctx):
        for name in ("api", "web", "absent"):
            ctx.condition(ctx.require(BOARD, "board"), "Ours", True, within=("listeners", name))

    def publish(*names):
        listeners = [{"name": name, "routes": 1, "conditions": [theirs("Up")]} for name in names]
        cluster.apply_status(manifest(BOARD, "board", status={"listeners": listeners}))

    def seen():
        return {each["name"]: types(each["conditions"]) for each in board()["listeners"]}

    publish("api", "web")
    cluster.apply(thing("a"))
    run_once(operator, cluster)
    assert seen() == {"api": ["Up", "Ours"], "web": ["Up", "Ours"]}
    publish("api")
    assert_quiet(operator, cluster)
    assert seen() == {"api": ["Up", "Ours"]}
    cluster.delete(Thing, "a")
    run_once(operator, cluster)
    assert board() == {"listeners": [{"name": "api", "routes": 1, "conditions": [theirs("Up")]}]}


def test_a_full_list_and_a_long_message_stop_nothing(cluster, board):
    conditions = [condition(type, message="é" * 500) for type in "ABCD"]
    cluster.apply(
        thing("a", value={"listeners": [{"name": "x", "routes": 0, "conditions": conditions}]})
    )
    run_once(reporter(), cluster)
    stored = board()["listeners"][0]["conditions"]
    assert (types(stored), stored[0]["message"]) == (["A", "B", "C"], "é" * 48 + "...")
    assert "is full at 3 entries" in errors(cluster, "a")["Conflict"]


def test_a_subjects_conditions(cluster):
    operator = Operator("conditions")

    @operator.controller(Thing, status=[Thing])
    def report(obj, ctx):
        if obj.spec.value is not None:
            ctx.condition(obj, "Ready", obj.spec.value > 0, message=str(obj.spec.value))

    def stored():
        return {each.type: each for each in cluster.get(Thing, "a").status.conditions}

    long_ago = datetime(2020, 1, 1, tzinfo=UTC)
    cluster.apply(thing("a", value=1))
    cluster.patch_status(THING, "a", {"conditions": [theirs("Theirs"), theirs("Ready")]})
    with Running(operator, cluster.kubeconfig) as running:
        cluster.apply(thing("a", value=2))
        running.settle()
        ready = stored()["Ready"]
        assert (ready.message, ready.observed_generation) == ("2", 2)
        assert ready.last_transition_time == long_ago
        cluster.apply(thing("a", value=0))
        running.settle()
        assert stored()["Ready"].last_transition_time > long_ago
        cluster.patch_status(THING, "a", {"conditions": [theirs("Theirs")]})
        running.settle()
        assert stored()["Ready"].status == "False"
        cluster.apply(thing("a"))
        running.settle()
    assert stored().keys() == {"Theirs"}


def test_a_terminating_subject_keeps_its_status(cluster):
    operator = Operator("ids")
    operator.controller(Thing, name="id", status=[Thing])(
        lambda obj, ctx: ctx.status(obj, {"id": "x"}) and None
    )
    cluster.apply(thing("a"))
    cluster.patch(Thing, "a", {"metadata": {"finalizers": ["example.com/hold"]}})
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
        cluster.delete(Thing, "a")
        running.settle()
    assert_quiet(operator, cluster)
    assert cluster.get(Thing, "a").status.id == "x"


def test_a_field_that_the_schema_lacks_warns_once_and_is_written_when_it_comes(cluster, caplog):
    kind = Kind(f"{GROUP}/v1", "Growing")
    cluster.install_crds(crd(kind, {"a": TEXT}))
    cluster.apply(manifest(kind, "board"))
    for name in "ab":
        cluster.apply(thing(name, value={"a": "set", "b": "set"}))
    with Running(reporter(kind), cluster.kubeconfig) as running:
        running.settle()
        assert caplog.text.count("has no status.b") == 1
        assert [write.code for write in cluster.writes()] == [200]
        cluster.install_crds(crd(kind, {"a": TEXT, "b": TEXT}))
        cluster.wait(lambda: cluster.get(kind, "board")["status"] == {"a": "set", "b": "set"})


def test_a_kind_without_the_subresource_is_refused_until_it_has_one(cluster):
    kind = Kind(f"{GROUP}/v1", "Bare")
    cluster.install_crds(crd(kind, {"a": TEXT}, subresource=False))
    cluster.apply(manifest(kind, "board"))
    cluster.apply(thing("a", value={"a": "set"}))
    with Running(reporter(kind), cluster.kubeconfig):
        assert "subresources: {status: {}}" in event(cluster, "a", "Invalid")
        assert writes_to(cluster, "bares") == []
        cluster.install_crds(crd(kind, {"a": TEXT}))
        cluster.wait(lambda: cluster.get(kind, "board")["status"] == {"a": "set"})


def test_the_operators_own_troubles_are_an_input(cluster, board):
    operator = reporter()
    missing = Kind("absent.test/v1", "Absent")

    @operator.controller(Thing, reads=[INGRESS, Watch(missing, optional=True)], status=[Thing])
    def health(obj, ctx):
        assert ctx.list(missing) == []
        ctx.status(
            obj, {"id": " ".join(sorted(f"{p.kind.kind}:{p.reason}" for p in ctx.problems()))}
        )

    rules = [allow("things", "things/status", "boards", "events")]
    account = cluster.new_account(rules)
    cluster.apply(thing("a", value={"a": "set"}))
    with Running(operator, account.kubeconfig):
        troubles = "Absent:NotServed Board:Forbidden Ingress:Forbidden"
        cluster.wait(lambda: cluster.get(Thing, "a").status.id == troubles)
        account.grant([allow("*")])
        cluster.wait(lambda: cluster.get(Thing, "a").status.id == "Absent:NotServed")
    assert board() == {"a": "set"}


def test_instances_that_share_one_namespace_keep_each_others_claims(cluster, board):
    operator = Operator("reporter")

    @operator.controller(Thing, status=[BOARD])
    def report(obj, ctx):
        ctx.status(ctx.require(BOARD, "board", namespace=cluster.namespace), obj.spec.value)

    for name in "ab":
        home = cluster.new_namespace()
        cluster.apply(thing(name, namespace=home, value={name: "set"}))
        run_once(operator, cluster, namespaces=[home, cluster.namespace])
    assert board() == {"a": "set", "b": "set"}


def test_a_narrowed_watch_leaves_the_status_of_other_objects(cluster, other):
    def identifying(namespace):
        operator = Operator("ids")

        @operator.controller(Watch(Thing, namespaces=[namespace]), status=[Thing])
        def identify(obj, ctx):
            ctx.status(obj, obj.spec.value)

        return Running(operator, cluster.kubeconfig)

    with identifying(cluster.namespace) as near, identifying(other) as far:
        for value in ({"id": "x"}, {"id": "x", "count": 1}):
            cluster.apply(thing("a", value=value))
            near.settle()
            far.settle()
    assert len(cluster.writes()) == 2


def test_a_claim_on_a_peer_stays_while_its_claimant_raises_after_a_restart(cluster):
    cluster.apply(thing("board"))
    cluster.apply(thing("a", value={"id": "by a"}))
    operator = Operator("peers")

    @operator.controller(Thing, status=[Thing])
    def report(obj, ctx):
        assert not obj.spec.fail
        if obj.spec.value:
            ctx.status(ctx.require(Thing, "board"), obj.spec.value)

    run_once(operator, cluster)
    cluster.patch(Thing, "a", {"spec": {"fail": True}})
    run_once(operator, cluster)
    assert cluster.get(Thing, "board").status.id == "by a"


def test_having_written_a_plain_list_last_takes_no_foreign_condition(cluster, board):
    cluster.patch_status(BOARD, "board", {"conditions": [theirs("Ready")]})
    with Running(reporter(), cluster.kubeconfig) as running:
        for conditions in ([condition("Ours")], [], [condition("Ready", "False")], []):
            cluster.apply(thing("a", value={"conditions": conditions}))
            running.settle()
    assert board() == {"conditions": [theirs("Ready")]}


def test_an_undeclared_plain_condition_that_changed_while_down_is_written(cluster, board):
    for status in ("True", "False"):
        cluster.apply(thing("a", value={"conditions": [condition("Ours", status)]}))
        run_once(reporter(), cluster)
    assert board()["conditions"][0]["status"] == "False"


def test_repeating_a_foreign_entry_does_not_make_it_ours(cluster, board):
    foreign = {"parentRef": {"name": "one", "kind": "Gateway"}, "controllerName": "other"}
    cluster.patch_status(BOARD, "board", {"parents": [foreign]})
    cluster.apply(thing("a", value={"parents": [foreign, {"controllerName": MINE}]}))
    with Running(reporter(entries={"parents.controllerName": MINE}), cluster.kubeconfig) as running:
        running.settle()
        cluster.delete(Thing, "a")
        running.settle()
    assert board() == {"parents": [foreign]}


def test_status_that_the_server_normalises_is_not_written_again(cluster):
    quota = Kind("v1", "ResourceQuota")
    cluster.apply(manifest(quota, "board"))
    cluster.apply(thing("a", value={"used": {"cpu": "0.5"}}))
    run_once(reporter(quota), cluster)
    assert_quiet(reporter(quota), cluster)
    cluster.apply(thing("a", value={"used": {"cpu": "0.25"}}))
    run_once(reporter(quota), cluster)
    assert cluster.get(quota, "board")["status"] == {"used": {"cpu": "250m"}}
