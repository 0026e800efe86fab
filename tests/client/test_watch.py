import asyncio
import json
import secrets
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import pytest

from client.support import CONFIG_MAP, CONFIG_MAPS, CRD, config_map, things, things_crd, until
from kubekin._client import transport, watch
from kubekin._client.client import Client
from kubekin._client.config import load_config
from kubekin._client.watch import follow
from kubekin._errors import KindNotServedError, KubekinError, UnreachableError


class Mirror:
    """A sink that keeps the objects by name, and the calls that it got."""

    def __init__(self):
        self.objects = {}
        self.calls = []
        self.errors = []
        self.version = None

    def list_started(self):
        self.calls.append("started")
        self.listed = {}

    def list_item(self, raw):
        item = json.loads(bytes(raw))
        self.listed[item["metadata"]["name"]] = item

    def list_finished(self, resource_version):
        self.calls.append("finished")
        self.objects, self.version = self.listed, resource_version

    def changed(self, raw):
        item = json.loads(bytes(raw))
        self.calls.append("changed")
        self.objects[item["metadata"]["name"]] = item
        self.version = item["metadata"]["resourceVersion"]
        return self.version

    def deleted(self, raw):
        metadata = json.loads(bytes(raw))["metadata"]
        self.calls.append("deleted")
        del self.objects[metadata["name"]]
        self.version = metadata["resourceVersion"]
        return self.version

    def resumed(self):
        self.calls.append("resumed")

    def failed(self, error):
        self.calls.append("failed")
        self.errors.append(error)


@asynccontextmanager
async def following(config, namespace, mirror=None, **options):
    mirror = mirror or Mirror()
    async with Client(config) as client:
        task = asyncio.create_task(
            follow(client, CONFIG_MAPS, mirror, namespace=namespace, **options)
        )
        try:
            yield mirror
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


def requests(relay, verb):
    return [request for request in relay.requests if request.verb == verb]


def labelled(name, value):
    return config_map(name) | {"metadata": {"name": name, "labels": {"app": value}}}


async def test_a_selected_collection_is_mirrored(relay, relayed, cluster, namespace):
    cluster.create(labelled("old", "x"))
    cluster.create(labelled("other", "y"))
    large = "é\n" * 330_000
    async with following(relayed, namespace, labels="app=x", fields="metadata.name!=b") as mirror:
        await until(lambda: relay.watches)
        cluster.create(labelled("b", "x"))
        cluster.create(labelled("large", "x") | {"data": {"x": large}})
        cluster.apply(labelled("old", "y"))
        await until(lambda: "deleted" in mirror.calls)
    assert mirror.calls == ["started", "finished", "changed", "deleted"]
    assert list(mirror.objects) == ["large"]
    assert mirror.objects["large"]["data"]["x"] == large
    await until(lambda: relay._connections() == 0)


async def test_a_watch_is_renewed_from_its_bookmark(relay, relayed, cluster, namespace):
    elsewhere = cluster.new_namespace()
    async with following(relayed, namespace, timeout=5) as mirror:
        await until(lambda: relay.watches)
        unseen = cluster.create(
            config_map("a") | {"metadata": {"name": "a", "namespace": elsewhere}}
        )
        version = int(unseen["metadata"]["resourceVersion"])
        await until(lambda: int(requests(relay, "watch")[-1].query["resourceVersion"]) >= version)
    assert mirror.calls.count("started") == 1


async def test_a_silent_watch_is_given_up(relay, relayed, cluster, namespace):
    async with following(relayed, namespace, timeout=1) as mirror:
        relay.stall(times=1)
        await until(lambda: relay.watches)
        cluster.create(config_map("a"))
        await until(lambda: "a" in mirror.objects)
    assert mirror.calls == ["started", "finished", "failed", "resumed", "changed"]
    assert isinstance(mirror.errors[0], UnreachableError)


async def test_a_cut_watch_resumes_without_a_list(relay, relayed, cluster, namespace):
    async with following(relayed, namespace) as mirror:
        await until(lambda: relay.watches)
        version = cluster.create(config_map("a"))["metadata"]["resourceVersion"]
        await until(lambda: "a" in mirror.objects)
        with relay.cut(refuse=True):
            cluster.delete(CONFIG_MAP, "a")
            await until(lambda: mirror.errors)
        await until(lambda: not mirror.objects)
    assert mirror.calls[-3:] == ["failed", "resumed", "deleted"]
    assert mirror.calls.count("started") == 1
    assert requests(relay, "watch")[-1].query["resourceVersion"] == version


async def test_a_forbidden_watch_stays_failed_until_granted(cluster, namespace):
    rule = {"apiGroups": [""], "resources": ["configmaps"]}
    account = cluster.new_account([rule | {"verbs": ["list"]}])
    async with following(load_config(str(account.kubeconfig)), namespace) as mirror:
        await until(lambda: len(mirror.errors) == 3)
        assert mirror.calls == ["started", "finished", "failed", "failed", "failed"]
        assert 'cannot watch resource "configmaps"' in str(mirror.errors[0])
        cluster.create(config_map("a"))
        account.grant([rule | {"verbs": ["list", "watch"]}])
        await until(lambda: "a" in mirror.objects)
    assert mirror.calls[-2:] == ["resumed", "changed"]


@pytest.mark.parametrize("in_stream", [True, False])
async def test_an_expired_version_is_relisted(in_stream, relay, relayed, cluster, namespace):
    cluster.create(config_map("a"))
    held = relay.hold(verb="watch")
    async with following(relayed, namespace) as mirror:
        await until(lambda: held.hits)
        cluster.delete(CONFIG_MAP, "a")
        relay.answer(410, in_stream=in_stream, verb="watch", times=1)
        held.release()
        await until(lambda: relay.watches)
    assert mirror.calls == ["started", "finished"] * 2
    assert mirror.objects == {}
    assert requests(relay, "watch")[-1].query["resourceVersion"] == mirror.version


async def test_half_a_list_is_never_finished(relay, relayed, cluster, namespace):
    for number in range(20):
        cluster.create(config_map(f"c{number}"))
    relay.answer(410, where=lambda request: "continue" in request.query, times=4)
    async with following(relayed, namespace) as mirror:
        await until(lambda: "resumed" in mirror.calls)
    assert mirror.calls == ["started"] * 4 + ["failed", "started", "finished", "resumed"]
    assert len(mirror.objects) == 20


async def test_versions_that_go_back_are_relisted(relay, relayed, cluster, namespace):
    class FromBeforeARestore(Mirror):
        def changed(self, raw):
            return str(int(super().changed(raw)) + 10**6)

    async with following(relayed, namespace, FromBeforeARestore()) as mirror:
        await until(lambda: relay.watches)
        cluster.create(config_map("a"))
        await until(lambda: "a" in mirror.objects)
        with relay.stall():
            cluster.delete(CONFIG_MAP, "a")
            relay.cut()
        await until(lambda: not mirror.objects)
    assert mirror.calls == ["started", "finished", "changed", "started", "finished"]


async def test_429_on_a_list_and_a_watch_is_waited_out(relay, relayed, namespace):
    relay.answer(429, verb="list", times=1)
    relay.answer(429, verb="watch", times=1)
    async with following(relayed, namespace) as mirror:
        await until(lambda: relay.watches)
    assert mirror.calls == ["started", "finished"]
    for refused, served in (requests(relay, "list"), requests(relay, "watch")):
        assert served.time - refused.time >= 0.99


@pytest.mark.parametrize("status", [410, 500])
async def test_watches_that_fail_at_once_back_off(status, relay, relayed, namespace):
    refusing = relay.answer(status, in_stream=True)
    async with following(relayed, namespace) as mirror:
        await until(lambda: refusing.hits == 5)
    *_, fourth, fifth = requests(relay, "watch")
    assert fifth.time - fourth.time >= 4 * watch.FIRST_DELAY
    assert {error.status for error in mirror.errors} == {status} - {410}


async def test_watches_that_keep_being_cut_are_reported(relay, relayed, namespace):
    def cut_until_reported():
        if relay.watches:
            relay.cut()
        return any("keeps ending at once" in str(error) for error in mirror.errors)

    async with following(relayed, namespace) as mirror:
        await until(cut_until_reported)
    assert mirror.calls.count("started") == 1


async def test_a_watch_reads_a_replaced_token(config, namespace, tmp_path):
    token = tmp_path / "token"
    token.write_text("revoked")
    async with Client(replace(config, token="", token_file=token)) as client:
        await client.transport.sign_in()
        token.write_text(config.token)
        target = f"/api/v1/namespaces/{namespace}/configmaps?watch=true"
        with await client.transport.open_stream(target, 30) as stream:
            assert stream.answer.status == 200


async def test_watches_leave_connections_for_requests(relay, relayed, namespace, monkeypatch):
    monkeypatch.setattr(transport, "MAX_CONNECTIONS", 2)
    async with Client(relayed) as client:
        tasks = [
            asyncio.create_task(follow(client, CONFIG_MAPS, Mirror(), namespace=namespace))
            for _ in range(5)
        ]
        await until(lambda: len(relay.watches) == 5)
        assert await client.get(CONFIG_MAPS, namespace, "a") is None
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def test_following_ends_when_the_kind_goes(relay, relayed, cluster, namespace):
    group = f"x{secrets.token_hex(4)}.example.com"
    cluster.install_crds(things_crd(group))
    cluster.create({"apiVersion": f"{group}/v1", "kind": "Thing", "metadata": {"name": "a"}})
    mirror = Mirror()
    async with Client(relayed) as client:
        task = asyncio.create_task(follow(client, things(group), mirror))
        await until(lambda: relay.watches)
        cluster.delete(CRD, f"things.{group}")
        await asyncio.wait_for(task, 30)
    assert isinstance(mirror.errors[-1], KindNotServedError)
    assert mirror.calls[-1] == "failed"


class Chunks:
    def __init__(self, *chunks):
        self.chunks = list(chunks)

    async def read(self):
        return self.chunks.pop(0) if self.chunks else b""


def event(name, version):
    metadata = {"name": name, "resourceVersion": version}
    return json.dumps({"type": "ADDED", "object": {"metadata": metadata}}).encode() + b"\n"


def follower_of(mirror):
    follower = watch._Follower(None, CONFIG_MAPS, mirror, "", "", "", 1)
    follower._version = "1"
    return follower


async def test_events_split_anywhere_and_a_truncated_one_is_left_for_the_next_watch():
    data = event("a", "2") + b"\r\n" + event("b", "3") + event("c", "4")[:-5]
    for cut in range(1, len(data) - 1):
        follower = follower_of(mirror := Mirror())
        assert not await follower._read(Chunks(data[:cut], data[cut : cut + 1], data[cut + 1 :]))
        assert (list(mirror.objects), follower._version) == (["a", "b"], "3")


@pytest.mark.parametrize("line", [b"<html>\n", b'{"type":"NEW","object":{}}\n', b"x" * 2000])
async def test_an_unreadable_event_forces_a_list(line, monkeypatch):
    monkeypatch.setattr(watch, "MAX_EVENT_BYTES", 1000)
    follower = follower_of(Mirror())
    with pytest.raises(KubekinError, match="the watch of configmaps"):
        await follower._read(Chunks(event("a", "2"), line))
    assert follower._version is None
