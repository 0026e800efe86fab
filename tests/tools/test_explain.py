import http.client
import re
from unittest.mock import ANY

import pytest

from kubekin import Operator, derived, index
from kubekin._controlplane.plane import free_ports
from kubekin._inspection import history
from kubekin._inspection.explanation import explain
from kubekin.models.core_v1 import ConfigMap, Service
from kubekin.testing import simulate
from tools.support import (
    PASSWORD,
    TARGET,
    Order,
    config_map,
    ingress,
    operator,
    order,
    secret,
    service,
    spawn,
)


@pytest.fixture
def address(cluster, tmp_path):
    log = tmp_path / "log"
    flags = ["--kubeconfig", cluster.kubeconfig, "--debug-listen", ":0"]
    with spawn("run", TARGET, *flags, log=log) as process:
        try:
            yield cluster.wait(
                lambda: re.search(r"/explain on (127.0.0.1:\d+)", log.read_text())[1]
            )
        finally:
            process.terminate()


def test_a_running_operator_explains_itself(kubekin, cluster, namespace, address):
    def told(name, *wanted):
        def check():
            out = kubekin("explain", name, "--from", address).out.replace(f"{namespace}/", "")
            out = re.sub(" +", " ", out)
            assert [text for text in wanted if text not in out] == []
            return out

        return cluster.wait(check)

    cluster.apply(ingress("in"))
    cluster.apply(order("a", config_map("x"), reads="web", publishes="in"))
    told(
        "order/a",
        "read Ingress in\n",
        "missed Service web\n",
        "owns ConfigMap x in sync\n",
        "Ingress in in sync\n loadBalancer.ingress\n",
        "Order a in sync\n Ready=True\n",
        "ago created ConfigMap x\n",
    )
    told("configmap/x", "child of Order a (fill)")
    told("ingresses.networking.k8s.io/in", "status from Order a (fill)", "read by Order a")
    told("service/web", "missed by Order a (fill)")

    cluster.apply(service("web"))
    told("order/a", "ran after a change to Service web\n", "read Service web\n")

    cluster.apply(order("a", requires="other"))
    told("order/a", "waits for Service other\n", "owns ConfigMap x")

    cluster.apply(secret("s"))
    cluster.apply(order("a", copies="s", fails=True))
    failing = told("order/a", "failed ValueError: cannot use [secret]\n", "runs again in")
    cluster.apply(order("a", copies="s"))
    mended = told("order/a", "owns ConfigMap url in sync", "and failed: ValueError")
    assert PASSWORD not in failing + mended

    code, _, err = kubekin("explain", "order/a", "-n", "elsewhere", "--from", address)
    assert code == 2
    assert "neither runs for, reads nor writes order/a in elsewhere" in err

    def status(method, host):
        connection = http.client.HTTPConnection(address)
        connection.request(method, "/explain?name=order/a", headers={"Host": host})
        with connection.getresponse() as response:
            return response.status

    assert status("GET", "localhost:1234") == 200
    assert status("GET", "other.example") == status("GET", "localhost.example") == 403
    assert status("POST", address) == 501


def test_the_shape_of_its_json(kubekin, cluster, namespace, address):
    def told(name):
        return kubekin("explain", name, "--from", address, "-o", "json").json

    def named(kind, name, group=None):
        return {"group": group, "kind": kind, "namespace": namespace, "name": name}

    it, web = named("Order", "a", "tools.test"), named("Service", "web")
    synced = {"state": "synced", "problem": None}
    ready = {"type": "Ready", "status": "True", "reason": "Filled", "message": None}
    subject = {
        "subject": it,
        "controller": "fill",
        "causes": ANY,
        "lastOutsideCause": ANY,
        "failure": None,
        "waitsFor": None,
        "nextRunInSeconds": None,
        "reads": ANY,
        "children": [{"object": named("ConfigMap", "x"), **synced}],
        "statuses": [{"object": it, **synced, "fields": [], "conditions": [ready]}],
        "history": ANY,
    }
    empty = {"subjects": [], "relations": [], "omitted": 0, "problems": []}
    cluster.apply(order("a", config_map("x"), reads="web"))

    def settled():
        assert kubekin("explain", "order/a", "--from", address).code == 0
        answer = told("order/a")
        assert answer == empty | {"subjects": [subject]}
        return answer["subjects"][0]

    found = cluster.wait(settled)
    assert {"query": None, "found": [], "missed": web, "via": None} in found["reads"]
    assert found["history"][0].keys() == {"secondsAgo", "message"}
    relation = {"object": web, "relation": "misses", "subject": it, "controller": "fill"}
    assert told("service/web") == empty | {"relations": [relation | {"problem": None}]}


def test_nobody_there_gets_one_line(kubekin):
    code, _, err = kubekin("explain", "order/a", "--from", f"127.0.0.1:{free_ports(1)[0]}")
    assert (code, err.count("\n")) == (2, 1)
    assert "start 'kubekin dev'" in err


def test_reads_are_followed_through_derived_functions_and_indexes():
    @index(Service)
    def by_initial(service):
        return service.metadata.name[0]

    @derived
    def maps_in(ctx, namespace):
        return len(ctx.list(ConfigMap, namespace=namespace))

    made = Operator("test")

    @made.controller(by_initial, reads=[ConfigMap])
    def count(key, ctx):
        maps_in(ctx, "default")

    engine = simulate(made, [service("web"), config_map("x"), config_map("y", "far")])._engine
    past = history.History(engine)
    [story] = explain(engine, past, "key/w", None).stories
    assert [(r.query, [t.name for t in r.found], r.via) for r in story.account.reads] == [
        ("by_initial['w']", ["web"], ""),
        ("every ConfigMap in default", ["x"], "maps_in()"),
    ]
    for name in ("service/web", "configmap/x"):
        [tie] = explain(engine, past, name, None).ties
        assert (tie.how, str(tie.subject)) == ("read by", "key w")


def test_a_subject_that_failed_and_now_waits_is_said_to_wait():
    sim = simulate(operator, order("a", fails=True), strict=False)
    sim.apply(order("a", requires="web"))
    [story] = explain(sim._engine, history.History(sim._engine), "order/a", None).stories
    assert (story.account.failure, story.account.waits_for) == (None, "Service web")


def test_history_is_bounded(monkeypatch):
    monkeypatch.setattr(history, "MOST_SUBJECTS", 2)
    sim = simulate(operator)
    past = history.History(sim._engine)
    for name in "abc":
        sim.apply(order(name))
    for number in range(20):
        sim.patch(Order, "c", {"spec": {"reads": f"s{number}"}})
    stories = [explain(sim._engine, past, f"order/{name}", None).stories[0] for name in "abc"]
    assert [len(story.history) for story in stories] == [0, 3, history.MOST_ENTRIES]


def test_a_prune_is_in_the_history_of_the_subject_that_let_go():
    sim = simulate(operator, order("a", config_map("x")))
    past = history.History(sim._engine)
    sim.apply(order("a"))
    [story] = explain(sim._engine, past, "order/a", None).stories
    assert "deleted ConfigMap default/x" in [text for _, text in story.history]
