import json
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPException, HTTPSConnection

import pytest

from kubekin import Kind, KubekinError
from kubekin._controlplane.kubeconfig import Access
from kubekin.testing import Relay
from kubekin.testing._relay.requests import parse

ConfigMap = Kind("v1", "ConfigMap")
BROKEN = (OSError, HTTPException)


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


class Client:
    """One connection for each request, and no retries."""

    def __init__(self, relay, namespace):
        self.access = Access.read(relay.kubeconfig)
        self.path = f"/api/v1/namespaces/{namespace}/configmaps"
        self.opened = []

    def start(self, method, suffix="", body=None):
        tls = ssl.create_default_context(cadata=self.access.ca.decode())
        connection = HTTPSConnection(self.access.url.removeprefix("https://"), context=tls)
        self.opened.append(connection)
        headers = {"Authorization": f"Bearer {self.access.token}", "User-Agent": "kubekin/test"}
        connection.request(method, self.path + suffix, body and json.dumps(body), headers)
        return connection

    def send(self, method, suffix="", body=None):
        return self.start(method, suffix, body).getresponse()

    def create(self, name):
        return self.send("POST", "", config_map(name))

    def watch(self, query=""):
        return self.send("GET", f"?watch=true&resourceVersion=0{query}")

    def close(self):
        for connection in self.opened:
            connection.close()


@pytest.fixture
def client(relay, namespace):
    with closing(Client(relay, namespace)) as opened:
        yield opened


@pytest.fixture
def background():
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def next_name(stream):
    return json.loads(stream.readline())["object"]["metadata"]["name"]


@pytest.mark.parametrize(
    ("method", "path", "query", "expected"),
    [
        ("GET", "/apis/apps/v1", {}, ("get", "", "", "", "")),
        ("GET", "/openapi/v3/apis/apps/v1", {}, ("get", "", "", "", "")),
        ("GET", "/api/v1/pods", {"watch": "false"}, ("list", "pods", "", "", "")),
        ("GET", "/api/v1/namespaces/n/pods", {"watch": "1"}, ("watch", "pods", "", "n", "")),
        (
            "GET",
            "/api/v1/pods",
            {"fieldSelector": "metadata.name=a"},
            ("list", "pods", "", "", "a"),
        ),
        ("GET", "/api/v1/namespaces/n", {}, ("get", "namespaces", "", "", "n")),
        ("PUT", "/api/v1/namespaces/n/status", {}, ("update", "namespaces", "status", "", "n")),
        ("PATCH", "/apis/g/v1/namespaces/n/xs/a/status", {}, ("patch", "xs", "status", "n", "a")),
        ("DELETE", "/apis/g/v1/xs/a", {}, ("delete", "xs", "", "", "a")),
        ("DELETE", "/apis/g/v1/xs", {}, ("deletecollection", "xs", "", "", "")),
    ],
)
def test_requests_are_named_as_the_server_names_them(method, path, query, expected):
    got = parse(method, path, query, b"")
    assert (got.verb, got.resource, got.subresource, got.namespace, got.name) == expected


def test_it_forwards_and_records(cluster, relay, client):
    assert client.create("a").status == 201
    assert client.create("a").status == 409
    assert client.send("POST", "?dryRun=All", config_map("b")).status == 201
    assert json.load(client.send("GET", "/a")) == cluster.get(ConfigMap, "a")

    assert [request.verb for request in relay.requests] == ["create", "create", "create", "get"]
    assert [(write.name, write.code) for write in relay.writes] == [("a", 201), ("a", 409)]
    assert relay.writes[0].json() == config_map("a")
    assert [write.code for write in cluster.writes()] == [201, 409]


def test_kubectl_works_through_it_with_a_large_compressed_list(control_plane, cluster, relay):
    cluster.apply(config_map("big", text="x" * 900_000))
    command = [control_plane.kubectl, "--kubeconfig", relay.kubeconfig, "--cache-dir="]
    command += ["get", "configmaps", "-n", cluster.namespace, "-o=jsonpath={.items[0].data.text}"]
    assert subprocess.check_output(command, text=True) == "x" * 900_000


def test_it_keeps_the_identity_of_the_kubeconfig(cluster):
    with (
        Relay(cluster.new_account([]).kubeconfig) as relay,
        closing(Client(relay, cluster.namespace)) as client,
    ):
        assert client.send("GET").status == 403


def test_it_counts_connections_and_watches(cluster, relay, client):
    client.watch()
    client.send("GET").read()
    assert (relay._connections(), len(relay.watches)) == (2, 1)
    client.close()
    cluster.wait(lambda: (relay._connections(), relay.watches) == (0, []))


def test_a_stalled_watch_is_silent_until_release(cluster, relay, client, background):
    before, other = client.watch("&labelSelector=!a,!b"), client.watch()
    with relay.stall(resource="configmaps", where=lambda r: "!b" in r.labels) as stall:
        after = client.watch("&labelSelector=!b")
        reads = [background(next_name, stream) for stream in (before, after)]
        for name in "ab":
            cluster.apply(config_map(name))
            assert next_name(other) == name
        assert stall.hits == 2
        assert not any(read.done() for read in reads)
    assert [read.result(30) for read in reads] == ["a", "a"]
    assert next_name(before) == "b"


def test_a_stall_hides_the_end_of_a_watch_too(relay, client, background):
    with relay.stall(times=1):
        read = background(client.watch("&timeoutSeconds=1").read)
        assert client.watch("&timeoutSeconds=2").read() == b""
        assert not read.done()
    assert read.result(30) == b""


def test_delayed_events_lag_and_flow_on_release(cluster, relay, client):
    stream = client.watch()
    with relay.delay(0.3):
        start = time.monotonic()
        cluster.apply(config_map("a"))
        assert next_name(stream) == "a"
        assert time.monotonic() - start >= 0.3
    with relay.delay(3600):
        cluster.apply(config_map("b"))
    assert next_name(stream) == "b"


def test_reordered_watches_overtake_each_other_and_keep_their_own_order(
    cluster, relay, client, background
):
    first, second = client.watch(), client.watch("&fieldSelector=metadata.name=d")
    # This seed draws a lag of 324 s, and then one of 0.02 s.
    with relay.reorder(600, seed=15403, verb="watch"):
        overtaken = background(lambda: [next_name(first) for _ in "abc"])
        for name in "abcd":
            cluster.apply(config_map(name))
        assert next_name(second) == "d"
        assert not overtaken.done()
    assert overtaken.result() == ["a", "b", "c"]


def test_a_stalled_write_lands_before_its_response_comes(cluster, relay, client, background):
    with relay.stall(verb="create") as stall:
        response = background(client.create, "a")
        assert stall.wait().code == 201
        assert cluster.get(ConfigMap, "a")
        assert not response.done()
    assert response.result(30).status == 201


def test_a_cut_breaks_open_watches_only(cluster, relay, client):
    stream = client.watch()
    assert relay.cut(resource="secrets").hits == 0
    assert relay.cut(resource="configmaps").hits == 1
    with pytest.raises(BROKEN):
        stream.read()
    cluster.apply(config_map("a"))
    assert next_name(client.watch()) == "a"


def test_a_cut_can_refuse_new_watches_until_release(relay, client):
    with relay.cut(refuse=True):
        with pytest.raises(BROKEN):
            client.watch()
        assert client.send("GET").status == 200
    assert client.watch().status == 200


def test_a_held_write_lands_on_release_though_its_sender_left(cluster, relay, client):
    with relay.hold(verb="create", name="a") as hold:
        client.start("POST", "", config_map("a"))
        assert hold.wait().name == "a"
        assert client.create("b").status == 201
        client.close()
        cluster.wait(lambda: relay._connections() == 0)
        assert cluster.get(ConfigMap, "a") is None
    cluster.wait(lambda: cluster.get(ConfigMap, "a"))


def test_closing_drops_what_is_held_or_stalled(cluster):
    with Relay(cluster.kubeconfig) as relay:
        client = Client(relay, cluster.namespace)
        relay.stall()
        stream = client.watch()
        hold = relay.hold()
        held = client.start("POST", "", config_map("a"))
        hold.wait()
    hold.release()
    with closing(client):
        for read in (stream.read, held.getresponse):
            with pytest.raises(BROKEN):
                read()
    assert cluster.get(ConfigMap, "a") is None
    assert not relay.kubeconfig.exists()


def test_closing_leaves_no_socket_open(cluster):
    for _ in range(20):
        with (
            Relay(cluster.kubeconfig) as relay,
            closing(Client(relay, cluster.namespace)) as client,
        ):
            client.watch()
            sockets = list(relay._proxy._sockets)
        assert [each.fileno() for each in sockets] == [-1]


def test_a_lost_response_hides_a_write_that_landed(cluster, relay, client):
    rule = relay.lose_response(verb="create", times=1)
    with pytest.raises(BROKEN):
        client.create("a")
    assert cluster.get(ConfigMap, "a")
    assert client.create("a").status == 409
    assert rule.hits == 1


@pytest.mark.parametrize(
    ("status", "reason"), [(409, "Conflict"), (410, "Expired"), (500, "InternalError")]
)
def test_an_answer_stands_in_for_the_server(relay, client, status, reason):
    relay.answer(status, verb=("create", "patch"), times=2)
    for _ in range(2):
        response = client.create("a")
        assert (response.status, json.load(response)["reason"]) == (status, reason)
    assert client.create("a").status == 201


def test_a_429_is_plain_text_with_retry_after(relay, client):
    relay.answer(429, retry_after=7, message="slow down", where=lambda r: "limit" in r.query)
    response = client.send("GET", "?limit=1")
    assert (response.status, response.headers["Retry-After"]) == (429, "7")
    assert response.read() == b"slow down\n"
    assert client.send("GET").status == 200


def test_an_error_event_ends_open_and_new_watches(relay, client):
    before = client.watch()
    relay.answer(410, in_stream=True)
    for stream in (before, client.watch()):
        event = json.load(stream)
        assert (stream.status, event["type"], event["object"]["code"]) == (200, "ERROR", 410)
    assert client.send("GET").status == 200


def test_a_hook_runs_between_a_write_and_its_response(cluster, relay, client):
    def replace(request):
        cluster.patch(ConfigMap, request.name, {"data": {"by": "hook"}})

    rule = relay.after_write(replace)
    assert "data" not in json.load(client.create("a"))
    assert cluster.get(ConfigMap, "a")["data"] == {"by": "hook"}
    assert client.create("a").status == 409
    assert rule.hits == 1


def test_a_failing_hook_fails_the_test(cluster):
    with (
        pytest.raises(ZeroDivisionError),
        Relay(cluster.kubeconfig) as relay,
        closing(Client(relay, cluster.namespace)) as client,
    ):
        relay.after_write(lambda _: 1 / 0)
        client.create("a")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda relay: relay.hold(verb="apply"), "'apply' is not a verb"),
        (lambda relay: relay.hold(kind="Pod"), "cannot match on 'kind'"),
        (lambda relay: relay.hold(resource="Pod"), "not a resource's plural"),
        (lambda relay: relay.answer(200), "only refuses"),
        (lambda relay: relay.answer(410, verb="list", in_stream=True), "watches only"),
        (lambda relay: relay.hold(name="x").wait(timeout=0), "hit 1 of the fault {'name': 'x'}"),
    ],
)
def test_a_mistaken_fault_says_so(relay, make, message):
    with pytest.raises(KubekinError, match=message):
        make(relay)
