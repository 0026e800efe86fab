import asyncio
from dataclasses import replace

import pytest

from client.support import CONFIG_MAP, CONFIG_MAPS, config_map, until
from kubekin import ApiError, Kind
from kubekin._client import transport
from kubekin._client.client import Client
from kubekin._errors import UnreachableError


@pytest.mark.parametrize("status", [429, 503])
async def test_a_write_waits_as_told_and_is_fenced_each_time(status, relay, relayed, namespace):
    relay.answer(status, retry_after=1, plain_text=True, verb="patch", times=1)
    attempts = []
    async with Client(relayed) as client:
        client.before_write = lambda: attempts.append(1)
        await client.apply(CONFIG_MAPS, namespace, "a", config_map("a"), manager="m")
    refused, landed = relay.writes
    assert (refused.code, landed.code, len(attempts)) == (status, 201, 2)
    assert landed.time - refused.time >= 0.99


@pytest.mark.parametrize(
    ("status", "retry_after", "attempts"),
    [
        (429, 0, 1 + transport.MAX_WAITS),
        (429, 3600, 1),
        (500, None, 1),
        (409, 0, 1),
        (401, None, 1),
    ],
)
async def test_retries_are_bounded(status, retry_after, attempts, relay, relayed, namespace):
    relay.answer(status, retry_after=retry_after, plain_text=True, message="not\nnow")
    async with Client(relayed) as client:
        with pytest.raises(ApiError, match=f"^HTTP {status} .*: not now$"):
            await client.create(CONFIG_MAPS, namespace, config_map("a"), manager="m")
    assert len(relay.requests) == attempts


async def test_a_lost_answer_repeats_a_read_but_never_a_write(relay, relayed, namespace):
    where = (CONFIG_MAPS, namespace, "a")
    async with Client(relayed) as client:
        relay.lose_response(verb="get", times=2)
        assert await client.get(*where) is None
        relay.lose_response(verb=("create", "update", "patch", "delete"))
        for write in (
            client.create(CONFIG_MAPS, namespace, config_map("a"), manager="m"),
            client.replace(*where, config_map("a"), manager="m"),
            client.merge_patch(*where, {}, manager="m"),
            client.delete(*where, uid="other", resource_version=None),
        ):
            await client.check()  # so that the write rides a reused connection
            with pytest.raises(UnreachableError, match="the connection broke"):
                await write
    assert [write.verb for write in relay.writes] == ["create", "update", "patch", "delete"]


async def test_a_request_has_a_deadline(relay, relayed, namespace):
    relay.hold()
    async with Client(relayed, timeout=0.2) as client:
        with pytest.raises(UnreachableError, match="no answer in time"):
            await client.get(CONFIG_MAPS, namespace, "a")


async def test_a_write_that_waited_for_a_connection_is_still_fenced(
    relay, relayed, namespace, monkeypatch
):
    monkeypatch.setattr(transport, "MAX_CONNECTIONS", 1)
    held = relay.hold(verb="get")
    async with Client(relayed) as client:
        read = asyncio.create_task(client.get(CONFIG_MAPS, namespace, "a"))
        await until(lambda: held.hits)
        write = asyncio.create_task(
            client.create(CONFIG_MAPS, namespace, config_map("a"), manager="m")
        )
        await asyncio.sleep(0)
        client.before_write = lambda: 1 / 0
        held.release()
        await read
        with pytest.raises(ZeroDivisionError):
            await write
    assert relay.writes == []


@pytest.mark.parametrize("plain_text", [True, False])
async def test_a_404_that_names_nothing_is_not_absence(plain_text, relay, relayed, namespace):
    relay.answer(404, plain_text=plain_text)
    async with Client(relayed) as client:
        with pytest.raises(ApiError):
            await client.get(CONFIG_MAPS, namespace, "a")
        with pytest.raises(ApiError):
            await client.resolve(CONFIG_MAP)


async def test_discovery_is_shared_and_a_failure_is_no_verdict(relay, relayed):
    async with Client(relayed) as client:
        with relay.answer(503), pytest.raises(ApiError):
            await client.resolve(CONFIG_MAP)
        with relay.answer(403):
            assert await client.openapi("v1") is None

        with relay.hold() as held:
            first, *others = (asyncio.create_task(client.resolve(CONFIG_MAP)) for _ in range(9))
            await until(lambda: held.hits)
            first.cancel()
        assert await asyncio.gather(*others) == [CONFIG_MAPS] * 8
        await client.resolve(Kind("v1", "Secret"))
    assert [request.path for request in relay.requests] == [
        "/api/v1",
        "/openapi/v3/api/v1",
        "/api/v1",
    ]


async def test_a_path_prefix_is_kept(relay, relayed, namespace):
    relay.answer(418)
    async with Client(replace(relayed, server=f"{relayed.server}/k8s/clusters/c-1")) as client:
        with pytest.raises(ApiError):
            await client.request("GET", "/version", query={"a": "b&c d"})
    [request] = relay.requests
    assert (request.path, request.query) == ("/k8s/clusters/c-1/version", {"a": "b&c d"})


async def test_a_redirect_is_not_followed(config):
    async with Client(config) as client:
        with pytest.raises(ApiError, match="redirects are not followed"):
            await client.request("GET", "/openapi/v3/api/v1", query={"hash": "outdated"})
