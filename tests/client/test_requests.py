import asyncio
import json
import math
import secrets
from dataclasses import replace

import pytest

from client.support import (
    CONFIG_MAP,
    CONFIG_MAPS,
    CRD,
    SECRETS,
    b64,
    config_map,
    things,
    things_crd,
)
from kubekin import ApiError, Kind, KubekinError
from kubekin._client import lists
from kubekin._client.client import Client
from kubekin._client.refusals import MAX_MESSAGE, refusal
from kubekin._errors import KindNotServedError
from kubekin._model.kinds import ApiResource

THINGS = things("requests.example.com")


@pytest.fixture
def thing(cluster):
    cluster.install_crds(things_crd("requests.example.com"))
    return {"apiVersion": THINGS.api_version, "kind": "Thing", "metadata": {"name": "a"}}


async def test_each_verb(config, cluster, namespace):
    async with Client(config) as client:
        await client.check()
        where = (CONFIG_MAPS, namespace, "a")
        await client.apply(*where, config_map("a", x="0"), manager="m", dry_run=True)
        assert await client.get(*where) is None

        await client.create(CONFIG_MAPS, namespace, config_map("a", x="1"), manager="first one")
        with pytest.raises(ApiError, match='conflict with "first one"') as conflict:
            await client.apply(*where, config_map("a", x="2"), manager="m", force=False)
        assert (conflict.value.status, conflict.value.causes) == (409, ("FieldManagerConflict",))
        assert conflict.value.details.causes[0].field == ".data.x"

        await client.apply(*where, config_map("a", x="2"), manager="m")
        patched = json.loads(await client.merge_patch(*where, {"data": {"y": "3"}}, manager="m"))
        assert patched["data"] == {"x": "2", "y": "3"}
        await client.replace(*where, patched | {"data": {"z": "4"}}, manager="m")
        assert json.loads(await client.get(*where))["data"] == {"z": "4"}

        uid, old = patched["metadata"]["uid"], patched["metadata"]["resourceVersion"]
        for guards in (
            {"uid": "other", "resource_version": None},
            {"uid": uid, "resource_version": old},
        ):
            with pytest.raises(ApiError, match="in the precondition"):
                await client.delete(*where, **guards)
        await client.delete(*where, uid=uid, resource_version=None)
        assert await client.get(*where) is None
    # The audit log picks these out by their User-Agent.
    assert [write.verb for write in cluster.writes()].count("delete") == 3


async def test_a_name_is_never_more_than_a_name(config, cluster, namespace):
    uid = cluster.create(config_map("a"))["metadata"]["uid"]
    async with Client(config) as client:
        for bad in ("", ".", "..", "a/..", "/", None):
            for where in ((namespace, bad), (bad, "a")):
                with pytest.raises(KubekinError, match="is not a valid name"):
                    await client.delete(CONFIG_MAPS, *where, uid=uid, resource_version=None)
        with pytest.raises(KubekinError, match="without its UID"):
            await client.delete(CONFIG_MAPS, namespace, "a", uid="", resource_version=None)
        assert cluster.writes() == []

        for odd in ("?", "a?x=1", "a#b", "a b", "é", "a\r\nb"):
            assert await client.get(CONFIG_MAPS, namespace, odd) is None
        with pytest.raises(ApiError, match="may not contain '%'"):
            await client.get(CONFIG_MAPS, namespace, "%61")
        roles = await client.resolve(Kind("rbac.authorization.k8s.io/v1", "ClusterRole"))
        assert await client.get(roles, "", "system:discovery")


async def test_only_an_absent_object_reads_as_absent(config, namespace, thing):
    async with Client(config) as client:
        assert await client.get(THINGS, namespace, "a") is None
        assert await client.get(THINGS, "no-such-namespace", "a") is None
        for unserved in (
            THINGS._replace(api_version="requests.example.com/v2"),
            THINGS._replace(plural="others"),
            things("nowhere.example.com"),
            CONFIG_MAPS._replace(plural="others"),
            ApiResource("apps/v1", "Other", "others", True, False),
            CONFIG_MAPS._replace(namespaced=False),
            THINGS._replace(namespaced=False),
            ApiResource("v1", "Node", "nodes", True, False),
        ):
            with pytest.raises(ApiError) as raised:
                await client.get(unserved, namespace, "a")
            assert raised.value.status in (400, 404)


async def test_any_value_survives_an_apply(config, namespace, thing):
    points = [*range(0x300), 0x2028, 0x2029, 0xD7FF, 0xE000, 0xFEFF, 0xFFFD, 0xFFFE, 0xFFFF]
    characters = [chr(point) for point in [*points, 0x1F600, 0x1FFFE, 0x10FFFF]]
    spec = {
        "strings": [f" {c} {c}" for c in characters]
        + ["\\\x7f", "1e3", "null", "a: #b", "\\u0085"],
        "keys": dict.fromkeys([*characters, "<<", "y", "1", ""], 1),
        "numbers": [0.1, 1e-7, 1e16, 1e21, 1.5e300, 5e-324, -2.5, 2**63 - 1, -(2**63)],
    }
    async with Client(config) as client:
        for sent in (spec, {"del": "\x7f"}, {"k" * 2000: {'"' * 600: 'x":' * 600}}):
            body = thing | {"spec": sent}
            answer = await client.apply(THINGS, namespace, "a", body, manager="m")
            assert json.loads(answer)["spec"] == sent

        status = thing | {"status": {"ready": True}}
        answer = await client.apply(
            THINGS, namespace, "a", status, manager="m", subresource="status"
        )
        assert json.loads(answer)["status"] == {"ready": True}
        with pytest.raises(KubekinError, match="lone surrogate"):
            await client.apply(THINGS, namespace, "a", thing | {"spec": "\ud800"}, manager="m")


async def test_refusals_do_not_quote_a_secret(config, cluster, namespace):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}
    kept = b64(b"hunter2")
    cluster.create(secret | {"data": {"kept": kept}, "immutable": True})
    async with Client(config) as client:
        for data in ({"a": 271828}, {"a": "hunter2!"}, {"a": ["hunter2"]}, "hunter2", ["hunter2"]):
            for write in (client.apply, client.merge_patch, client.replace):
                with pytest.raises(ApiError) as raised:
                    await write(SECRETS, namespace, "a", secret | {"data": data}, manager="m")
                shown = f"{raised.value} {raised.value.details}"
                assert not any(value in shown for value in ("hunter2", "271828", kept)), shown
        with pytest.raises(ApiError, match="field is immutable"):
            await client.apply(SECRETS, namespace, "a", secret | {"data": {"b": ""}}, manager="m")


@pytest.mark.parametrize(
    "body", [b"", b"<html>\n\x1b[2J" * 9999, b"\xff", b"[]", b'{"kind":"Status","details":1}']
)
def test_an_error_body_need_not_be_json(body):
    error = refusal(502, body)
    assert (error.status, error.reason, error.retry_after) == (502, "", None)
    assert str(error).startswith("HTTP 502 Bad Gateway")
    assert str(error).isprintable()
    assert len(str(error)) <= MAX_MESSAGE


def test_retry_after_in_each_form():
    def told(code, header):
        return refusal(code, b"", retry_after=header).retry_after

    assert [told(503, "7"), told(503, "soon"), told(503, "-1"), told(429, None)] == [
        7,
        None,
        None,
        1,
    ]
    assert told(503, "Thu, 01 Jan 2015 00:00:00 GMT") == 0
    assert 60 < told(503, "Fri, 01 Jan 2100 00:00:00 GMT") < math.inf


async def test_before_write_stops_writes_and_not_reads(config, cluster, namespace):
    def deposed():
        raise KubekinError("deposed")

    async with Client(config) as client:
        client.before_write = deposed
        for _ in range(120):  # more than the pool holds, so a leaked connection would show
            with pytest.raises(KubekinError, match="deposed"):
                await client.create(CONFIG_MAPS, namespace, config_map("a"), manager="m")
        with pytest.raises(KubekinError, match="deposed"):
            await client.request("delete", f"/api/v1/namespaces/{namespace}/configmaps/a")
        assert await client.get(CONFIG_MAPS, namespace, "a") is None
    assert cluster.writes() == []


async def test_each_warning_is_logged_once(config, namespace, caplog):
    async with Client(config) as client:
        for name in "ab":
            await client.create(CONFIG_MAPS, namespace, config_map(name) | {"x": 1}, manager="m")
    assert caplog.record_tuples == [
        ("kubekin.client", 30, 'the API server warns: unknown field "x"')
    ]


async def test_discovery_follows_a_crd(config, cluster):
    group = f"x{secrets.token_hex(4)}.example.com"
    kind = Kind(f"{group}/v1", "Thing")
    async with Client(config) as client:
        assert await client.resolve(CONFIG_MAP) == CONFIG_MAPS
        assert (await client.resolve(Kind("apps/v1", "Deployment"))).has_status
        for missing in (kind, Kind("v1", "Thing"), Kind("autoscaling/v1", "Scale")):
            with pytest.raises(KindNotServedError):
                await client.resolve(missing)
        assert await client.resources(kind.api_version) == []
        assert await client.openapi(kind.api_version) is None

        cluster.install_crds(things_crd(group))
        assert await client.resolve(kind) == things(group)
        assert b"Thing" in await client.openapi(kind.api_version)

        cluster.delete(CRD, f"things.{group}")
        assert await client.resolve(kind) == things(group)
        async with asyncio.timeout(30):
            while await client.resources(kind.api_version, refresh=True):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        with pytest.raises(KindNotServedError):
            await client.resolve(kind)


async def test_a_server_that_is_not_an_api_server_serves_no_verdict(config):
    async with Client(replace(config, server=config.server + "/wrong")) as client:
        with pytest.raises(ApiError):
            await client.resolve(CONFIG_MAP)
        with pytest.raises(KubekinError, match=r"/wrong refused .*check the server's address"):
            await client.check()


@pytest.mark.parametrize("compress", [False, True])
async def test_pages_are_one_snapshot(config, cluster, namespace, compress):
    names = [f"{number:02}" for number in range(40)]
    for name in names:
        cluster.create(config_map(name, x="x" * 10_000))
    async with Client(replace(config, compress=compress)) as client:
        seen, versions = [], []
        async for items, version in client.pages(CONFIG_MAPS, namespace=namespace):
            cluster.delete(CONFIG_MAP, "39")
            seen += [json.loads(bytes(item))["metadata"]["name"] for item in items]
            versions.append(version)
        assert seen == names
        assert versions == [versions[0]] * 2

        selected = client.pages(CONFIG_MAPS, labels="a in (b, c)", fields="metadata.name!=a")
        assert [items async for items, _ in selected] == [[]]


async def test_large_objects_make_short_pages(config, cluster, namespace, monkeypatch):
    monkeypatch.setattr(lists, "PAGE_BYTES", 100_000)
    monkeypatch.setattr(lists, "MAX_PAGE_BYTES", 300_000)
    sizes = [1] * 20 + [40_000] * 20 + [400_000]
    for number, size in enumerate(sizes):
        cluster.create(config_map(f"{number:02}", x="x" * size))
    async with Client(config) as client:
        pages = [items async for items, _ in client.pages(CONFIG_MAPS, namespace=namespace)]
    assert [len(json.loads(bytes(item))["data"]["x"]) for page in pages for item in page] == sizes
    assert max(sum(map(len, page)) for page in pages if len(page) > 1) <= 300_000


async def test_a_very_deep_object_does_not_fail_its_list(config, cluster, namespace, thing):
    cluster.create(thing)
    deep = json.dumps(thing | {"metadata": {"name": "deep"}, "spec": "?"})
    deep = deep.replace('"?"', "[" * 9900 + '"]"' + "]" * 9900).encode()
    path = f"/apis/{THINGS.api_version}/namespaces/{namespace}/things"
    async with Client(config) as client:
        await client.request("POST", path, body=deep)
        [items] = [items async for items, _ in client.pages(THINGS, namespace=namespace)]
        await client.request("DELETE", f"{path}/deep")
    assert [b'"name":"deep"' in bytes(item) for item in items] == [False, True]
