"""The HTTP call, its credentials, and hooks and controllers that are broken."""

import base64
import itertools
import json
import logging
import socket
import ssl
import threading
import time
from types import SimpleNamespace

import pytest

from kubekin._controlplane.certificates import Authority
from kubekin._metacontroller import store, webhook
from metacontroller.support import (
    COMPOSITE,
    CONFIG_MAP,
    FLEET,
    GROUP,
    SECRET,
    THING,
    HookServer,
    Kind,
    Reply,
    config_map,
    make,
    rule,
)

CHILD = {"children": [config_map("a")]}


def secret(name, **values):
    data = {key: base64.b64encode(value).decode() for key, value in values.items()}
    return make(SECRET, name, data=data)


def test_etags_and_429_and_500(world, cluster):
    def tagged(request):
        if hook.calls[-1].headers["If-None-Match"] == '"one"':
            return Reply(304)
        return Reply(200, json.dumps(CHILD).encode(), {"ETag": '"one"'})

    hook = world.hook(tagged)
    world.composite(hook.spec(etag={"enabled": True, "cacheTimeoutSeconds": 600}), rule(CONFIG_MAP))
    world.parent()
    with world.run() as running:
        running.settle()
        cluster.delete(CONFIG_MAP, "a")
        running.settle()
        assert world.names(CONFIG_MAP) == ["a"]
        assert [bool(call.headers["If-None-Match"]) for call in hook.calls].count(False) == 1

        hook.calls.clear()
        busy = Reply(429, headers={"Retry-After": "2"})
        hook.answer = lambda request: busy if len(hook.calls) == 1 else Reply(412)
        world.touch()
        cluster.wait(lambda: len(hook.calls) == 2)
        assert hook.calls[1].at - hook.calls[0].at > 1.9
        running.settle()
        assert cluster.events("a") == []

        hook.answer = Reply(500, b"out of\ncheese")
        world.touch()
        event = world.said("SyncError")
    assert event.message == f"Sync error: the sync hook at {hook.url} answered 500: out of cheese"
    assert event.warning
    assert world.names(CONFIG_MAP) == ["a"]


def test_a_kept_answer_expires(world, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now, time=time.time)
    monkeypatch.setattr(webhook, "time", clock)
    now = 0
    hook = world.hook(Reply(200, b"{}", {"ETag": '"one"'}))
    world.composite(hook.spec(etag={"enabled": True, "cacheTimeoutSeconds": 60}))
    world.parent()
    with world.run() as running:
        running.settle()
        hook.answer = Reply(304)
        hook.calls.clear()
        now = 59
        world.touch()
        running.settle()
        assert hook.calls[-1].headers["If-None-Match"] == '"one"'
        now = 61
        world.touch()
        world.said("SyncError", "answered 304")
    assert hook.calls[-1].headers["If-None-Match"] is None


def test_requests_past_the_burst_wait_their_turn(world, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(store, "time", SimpleNamespace(monotonic=lambda: 100.0))
    monkeypatch.setattr(store, "asyncio", SimpleNamespace(sleep=sleep))
    children = [config_map(name) for name in "abcd"]
    world.composite(world.hook({"children": children}), rule(CONFIG_MAP))
    world.parent()
    with world.run(qps=2, burst=2) as running:
        running.settle()
    assert len(world.writes()) == 5
    assert waits == [0.5, 1.0, 1.5]


def test_a_proxy_carries_calls_to_any_host_but_loopback(world, cluster, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    url, direct = "http://hook.invalid/sync", world.hook({})
    with HookServer() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin.replace("//", "//me:secret@"))
        carried = proxy.hooks[url] = proxy.hook(CHILD)
        world.composite({"webhook": {"url": url}}, rule(CONFIG_MAP), customize=direct)
        world.parent()
        with world.run():
            cluster.wait(lambda: cluster.get(CONFIG_MAP, "a"))
    headers = carried.calls[0].headers
    assert (headers["Host"], headers["Authorization"]) == ("hook.invalid", None)
    assert headers["Proxy-Authorization"] == "Basic bWU6c2VjcmV0"
    assert "Proxy-Authorization" not in direct.calls[0].headers


def test_v2_is_strict_unless_told_otherwise(world, cluster):
    hook = world.hook(CHILD | {"unknown": 1})
    world.composite(hook, rule(CONFIG_MAP))
    world.parent()
    with world.run() as running:
        running.settle()
        assert world.names(CONFIG_MAP) == ["a"]

        world.composite(hook.spec("v2"), rule(CONFIG_MAP))
        world.said("SyncError", "the unknown key 'unknown'")
        hook.answer = {"Children": CHILD["children"]}
        world.touch()
        world.said("SyncError", "the unknown key 'Children'")
        assert world.names(CONFIG_MAP) == ["a"]

        hook.answer = {"children": [config_map("b")], "unknown": 1}
        world.composite(hook.spec("v2", responseUnMarshallMode="loose"), rule(CONFIG_MAP))
        running.settle()
    assert world.names(CONFIG_MAP) == ["b"]
    assert list(hook.last["children"]["ConfigMap.v1"]) == [f"{cluster.namespace}/b"]


def test_each_bad_answer_fails_its_own_sync_and_deletes_nothing(world, cluster):
    good = config_map("new")
    elsewhere = world.hook({})
    bad = {
        "broken JSON": Reply(200, b'{"children": ['),
        "an empty body": Reply(200),
        "Expected `object`, got `null`": Reply(200, b"null"),
        "got `object` - at `$.children`": {"children": {}},
        "got `null` - at `$.children[1]`": {"children": [good, None]},
        "got `str` - at `$.finalized`": {"finalized": "true"},
        "children[1]: Object missing required field `name`": {
            "children": [good, good | {"metadata": {}}]
        },
        "got `int` - at `$.metadata.labels": {"children": [config_map("x", {"labels": {"n": 1}})]},
        "does not serve Configmap": {"children": [good, good | {"kind": "Configmap"}]},
        "'a/b' is not a valid name": {"children": [good, config_map("a/b")]},
        "nested over 200 deep": Reply(200, b'{"status":' + b'{"a":' * 300 + b"1" + b"}" * 301),
        "answered 204": Reply(204),
        "answered 304": Reply(304),
        "answered 302: a redirect": Reply(302, headers={"Location": elsewhere.url}),
        "answered with more than 64 MiB": Reply(200, headers={"Content-Length": str(2**26 + 1)}),
        "the connection broke": Reply(200, b"{}", {"Content-Length": "9"}),
    }
    answers = {}

    def answer(request):
        name = request["parent"]["metadata"]["name"]
        return answers.get(name, {"children": [config_map(name)]})

    world.composite(world.hook(answer), rule(CONFIG_MAP))
    texts = {f"p{number}": text for number, text in enumerate(bad)}
    for name in texts:
        world.parent(name)
    with world.run() as running:
        running.settle()
        written = world.writes()
        for name, text in texts.items():
            answers[name] = bad[text]
            world.touch(name)
            world.said("SyncError", text, name)
        assert world.writes() == written
        world.parent("sound")
        cluster.wait(lambda: cluster.get(CONFIG_MAP, "sound"))
    assert elsewhere.calls == []


def test_a_hook_that_is_down_slow_or_endless_deletes_nothing(world, cluster):
    over = threading.Event()
    slow = world.hook(lambda request: over.wait(30) and {})
    endless = world.hook(None)
    endless.answer = lambda request: (
        Reply(200, itertools.repeat(b" " * 2**20)) if len(endless.calls) == 1 else Reply(429)
    )
    world.composite(world.hook(CHILD), rule(CONFIG_MAP))
    world.parent()
    with world.run() as running, socket.socket() as deaf:
        running.settle()
        deaf.bind(("127.0.0.1", 0))
        down = {"webhook": {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}/"}}
        for hook, text in (
            (down, "cannot be reached: connection refused"),
            (slow.spec(timeout="50ms"), "did not answer within 0.05 s"),
            (endless.spec(timeout="5m"), "more than 64 MiB"),
        ):
            world.composite(hook, rule(CONFIG_MAP))
            world.said("SyncError", text)
    over.set()
    assert world.names(CONFIG_MAP) == ["a"]


def test_a_redirect_is_followed_only_on_the_same_server_and_without_credentials(world, cluster):
    final = world.hook(CHILD)
    moved = world.hook(Reply(308, headers={"Location": final.url}))
    cluster.create(secret("token", token=b"hunter2"))
    token = {"secretRef": {"namespace": world.name, "name": "token", "key": "token"}}
    world.composite(moved.spec(authorization=token), rule(CONFIG_MAP))
    world.parent()
    with world.run() as running, HookServer() as another:
        world.said("SyncError", "answered 308")
        assert final.calls == []
        world.composite(moved, rule(CONFIG_MAP))
        running.settle()
        assert world.names(CONFIG_MAP) == ["a"]

        foreign = another.hook({})
        moved.answer = Reply(307, headers={"Location": foreign.url})
        world.touch()
        world.said("SyncError", "answered 307")
    assert foreign.calls == []


@pytest.fixture
def secure(tmp_path):
    authority = Authority()
    (tmp_path / "pair.pem").write_bytes(b"".join(authority.issue("hook")))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pair.pem")
    context.load_verify_locations(cadata=authority.certificate.decode())
    context.verify_mode = ssl.CERT_OPTIONAL
    with HookServer(context) as server:
        yield authority, server


def test_endpoint_configs_give_trust_a_certificate_and_a_token(world, cluster, secure):
    authority, server = secure
    sync, customize = server.hook(CHILD), server.hook({})
    client, place = authority.issue("kubekin"), {"namespace": world.name}
    as_windows_saves_it = "\ufeff" + authority.certificate.decode().replace("\n", "\r\n")
    cluster.create(config_map("ca", **{"ca.crt": as_windows_saves_it}))
    cluster.create(secret("client", **{"tls.crt": client.certificate, "tls.key": client.key}))
    config = {
        "host": server.origin.removeprefix("https://"),
        "caBundle": {"configMapRef": {"name": "ca", **place}},
        "clientTLS": {"secretRef": {"name": "client", **place}},
        "authorization": {"secretRef": {"name": "token", "key": "t", **place}},
    }
    own_trust = customize.spec(caBundle={"inline": authority.certificate.decode()})
    world.composite(sync, rule(CONFIG_MAP), customize=own_trust, endpointConfigs=[config])
    world.parent()
    with world.run() as running:
        world.controller_said("CreateError", f"the Secret {world.name}/token does not exist")
        assert sync.calls == []
        cluster.create(secret("token", t=b"\xef\xbb\xbf first\r\n"))
        cluster.wait(lambda: cluster.get(CONFIG_MAP, "a"))
        assert sync.calls[0].headers["Authorization"] == "Bearer first"
        assert sync.calls[0].peer["subject"] == ((("commonName", "kubekin"),),)
        assert (customize.calls[0].headers["Authorization"], customize.calls[0].peer) == (
            None,
            None,
        )

        cluster.patch(SECRET, "token", secret("token", t=b"second"))
        world.touch(world.name, COMPOSITE)
        running.settle()
        world.touch()
        running.settle()
        assert sync.calls[-1].headers["Authorization"] == "Bearer second"
        assert world.events("Stopped", "", world.name, "default") == []

        world.composite(sync, rule(CONFIG_MAP))
        world.said("SyncError", "its certificate is not trusted")


def test_lookups_and_handshakes_are_measured(world, secure):
    authority, server = secure
    url = server.hook({}).url.replace("127.0.0.1", "localhost")
    sync = {"webhook": {"url": url, "caBundle": {"inline": authority.certificate.decode()}}}
    world.composite(sync, customize=world.hook({}))  # this one needs neither
    world.parent()
    with world.run() as running:
        running.settle()
        counts = [s for s in world.samples() if s.name.endswith("_count") and "event" in s.labels]
    assert all(each.value >= 1 and each.labels["url"] == url for each in counts)
    name = "metacontroller_sync_{}_duration_histogram_seconds_count".format
    assert {each.labels["event"]: each.name for each in counts} == {
        "dns_start": name("dns"),
        "dns_done": name("dns"),
        "tls_handshake_start": name("tls"),
        "tls_handshake_done": name("tls"),
    }


def test_what_a_url_or_an_apply_annotation_holds_is_not_shown(world, cluster, caplog):
    caplog.set_level(logging.DEBUG, "kubekin")
    child = make(SECRET, "a", stringData={"key": 'é&"gruyere"'})
    with HookServer() as server:
        sync = server.hook(
            Reply(200, json.dumps({"children": [child]}, ensure_ascii=False).encode())
        )
        server.hooks["/0?code=open-sesame"] = sync
        customize = world.hook({}).url.replace("//", "//me:swordfish@")
        world.composite(
            {"webhook": {"url": f"{sync.url}?code=open-sesame"}},
            rule(SECRET),
            customize={"webhook": {"url": customize}},
        )
        world.parent()
        with world.run(log_bodies=True) as running:
            running.settle()
            labels = str([each.labels for each in world.samples()])
            echo = json.dumps([sync.last["children"]["Secret.v1"]["a"]["metadata"]["annotations"]])
            sync.answer = Reply(500, f"/0?code=open-sesame: {echo}".encode())
            world.touch()
            message = world.said("SyncError").message
    assert sync.url in labels and sync.url in message and "sync request: {" in caplog.text
    for value in ("open-sesame", "swordfish", "gruyere"):
        assert value not in labels + message + caplog.text


def test_secrets_appear_in_no_event_or_log(world, cluster, caplog):
    caplog.set_level(logging.DEBUG, "kubekin")
    cluster.create(secret("login", username=b"me\n", password=b"correct horse"))
    cluster.create(secret("related", key=b"battery staple"))

    def echo(request):
        said = [hook.calls[-1].headers["Authorization"], request["related"]["Secret.v1"]["related"]]
        return Reply(500, json.dumps([said[0], said[1]["data"], "battery staple"]).encode())

    hook = world.hook(echo)
    login = {"secretRef": {"name": "login", "namespace": world.name}}
    customize = world.hook({"relatedResources": [rule(SECRET, names=["related"])]})
    world.composite(hook.spec(basicAuth=login), customize=customize)
    world.parent()
    with world.run(log_bodies=True):
        message = world.said("SyncError").message
        hook.answer = {"children": [make(SECRET, "minted", stringData={"key": "brand new"})]}
        world.touch()
        cluster.wait(lambda: cluster.get(SECRET, "minted"))
    header = base64.b64encode(b"me:correct horse").decode()
    assert hook.calls[0].headers["Authorization"] == f"Basic {header}"
    assert message.endswith('["Basic [secret]", {"key": "[secret]"}, "[secret]"]')
    assert "sync request: {" in caplog.text and "sync answer: {" in caplog.text
    stored = base64.b64encode(b"battery staple").decode()
    for value in (header, "battery staple", stored, "brand new"):
        assert value not in caplog.text


def test_broken_controllers_stop_no_other(world, cluster):
    hook = world.hook(CHILD)
    late = Kind(f"{world.name}.example.com/v1", "Late")
    broken = {
        "it has no hooks": (None, {}),
        "needs a url, or both": ({"webhook": {"path": "/sync"}}, {}),
        "its URL is not valid": ({"webhook": {"url": "localhost:80"}}, {}),
        "caBundle holds no valid PEM": (hook.spec(caBundle={"inline": "junk"}), {}),
        "does not serve 'lates'": (hook, {"parent": late}),
        "keeps its revisions": (
            hook,
            {"parent": FLEET, "childResources": [rule(CONFIG_MAP, "RollingInPlace")]},
        ),
        'must be "true" or "false"': (
            hook,
            {"annotations": {"kubekin.dev/chained-customize": "1"}},
        ),
        "as in ingresses.networking": (
            hook,
            {"annotations": {"kubekin.dev/related-status": "ingresses"}},
        ),
        "not the name of a namespace": (
            hook,
            {"annotations": {"kubekin.dev/child-namespaces": "a;b"}},
        ),
    }
    for number, (sync, more) in enumerate(broken.values()):
        world.composite(sync, name=f"{world.name}-{number}", **more)
    world.composite(hook, name=f"{world.name}-plain", parent=Kind(f"{GROUP}/v1", "Plain"))
    world.decorator(None, [rule(THING)], name=f"{world.name}-deaf", customize=world.hook({}))
    world.composite(hook, rule(CONFIG_MAP))
    world.parent()
    with world.run():
        for number, text in enumerate(broken):
            world.controller_said("CreateError", text, f"{world.name}-{number}")
        world.controller_said("SyncError", "no status subresource", f"{world.name}-plain")
        world.said("SyncError", "no sync hook")
        cluster.wait(lambda: cluster.get(CONFIG_MAP, "a"))
