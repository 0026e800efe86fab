"""Patches have connections of their own, so all that other requests do is shown again for them."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace

import pytest

from client.support import CONFIG_MAPS, config_map, until
from kubekin import ApiError, KubekinError
from kubekin._client import credentials, patches, transport
from kubekin._client.client import Client
from kubekin._errors import UnreachableError

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


async def apply(client, namespace, name="a", **data):
    body = config_map(name, **data)
    return json.loads(await client.apply(CONFIG_MAPS, namespace, name, body, manager="m"))


@asynccontextmanager
async def balancer(config, answer):
    """A client of a load balancer with no server behind it; and what each connection sent it."""
    heard = []

    async def serve(reader, writer):
        heard.append(mine := [])
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(65536):
                mine.append(data)
                writer.write(answer)
        mine.append("closed")

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listener:
        server = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/behind"
        async with Client(replace(config, server=server, token="")) as client:
            yield client, heard
        await until(lambda: all(each[-1:] == ["closed"] for each in heard))


async def test_each_of_many_patches_gets_its_own_answer(config, namespace):
    async with Client(config) as client:
        sizes = {f"n{number}": "x" * number**2 for number in range(150)}
        stored = await asyncio.gather(*(apply(client, namespace, n, v=v) for n, v in sizes.items()))
    assert {each["metadata"]["name"]: each["data"]["v"] for each in stored} == sizes
    assert [each["metadata"]["name"] for each in stored] == list(sizes)


async def test_a_late_answer_is_not_taken_for_the_next(relay, relayed, namespace):
    held = relay.hold(verb="patch", times=1)
    async with Client(relayed) as client:
        late = asyncio.create_task(apply(client, namespace, "late"))
        await until(lambda: held.hits)
        late.cancel()
        await asyncio.wait([late])
        held.release()
        assert (await apply(client, namespace, "next"))["metadata"]["name"] == "next"


async def test_a_patch_has_a_deadline(relay, relayed, namespace):
    relay.hold()
    async with Client(relayed, timeout=0.2) as client:
        with pytest.raises(UnreachableError, match="no answer in time"):
            await apply(client, namespace)


async def test_a_patch_that_waited_for_a_connection_is_still_fenced(
    relay, relayed, namespace, monkeypatch
):
    monkeypatch.setattr(transport, "MAX_CONNECTIONS", 1)
    held = relay.hold(verb="patch")
    async with Client(relayed) as client:
        first = asyncio.create_task(apply(client, namespace, "first"))
        await until(lambda: held.hits)
        second = asyncio.create_task(apply(client, namespace, "second"))
        await asyncio.sleep(0)
        client.before_write = lambda: 1 / 0
        held.release()
        await first
        with pytest.raises(ZeroDivisionError):
            await second
    assert [write.name for write in relay.writes] == ["first"]


async def test_a_new_certificate_never_rides_an_old_connection(
    control_plane, config, namespace, tmp_path, monkeypatch
):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    crt, key = tmp_path / "crt", tmp_path / "key"
    async with Client(replace(config, token="", certificate=crt, key=key)) as client:
        for user in ("first", "second"):
            for path, pem in zip((crt, key), control_plane._client_certificate(user), strict=True):
                path.write_bytes(pem)
            with pytest.raises(ApiError, match=f'User "{user}" cannot patch'):
                await apply(client, namespace)


async def test_a_replaced_token_and_impersonation_are_sent(config, namespace, tmp_path):
    token = tmp_path / "token"
    token.write_text("wrong")
    as_other = (("Impersonate-User", "dörte"),)
    async with Client(
        replace(config, token="", token_file=token, impersonation=as_other)
    ) as client:
        with pytest.raises(ApiError, match="Unauthorized"):
            await apply(client, namespace)
        token.write_text(config.token)
        with pytest.raises(ApiError, match='User "dörte" cannot patch'):
            await apply(client, namespace)


async def test_the_server_is_verified_and_failures_name_their_cause(config, namespace):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for changes, message in [
            ({"server": f"https://127.0.0.1:{closed.getsockname()[1]}"}, "connection refused"),
            ({"authority": None}, "not trusted .*; set certificate-authority"),
            ({"tls_server_name": "other.test"}, "not trusted .*; set tls-server-name"),
        ]:
            async with Client(replace(config, **changes)) as client:
                with pytest.raises(UnreachableError, match=message):
                    await apply(client, namespace)
    by_name = config.server.replace("127.0.0.1", "localhost")
    async with Client(replace(config, server=by_name)) as client:
        assert await apply(client, namespace)
    with pytest.raises(UnreachableError, match="is closed"):
        await apply(client, namespace)


async def test_warnings_are_logged_and_an_unknown_field_is_never_dropped(config, namespace, caplog):
    async with Client(config) as client:
        await apply(client, namespace)
        await client.merge_patch(CONFIG_MAPS, namespace, "a", {"x": 1}, manager="m")
        with pytest.raises(ApiError, match=r"\.y: field not declared in schema"):
            await client.apply(CONFIG_MAPS, namespace, "a", config_map("a") | {"y": 1}, manager="m")
    assert caplog.messages == ['the API server warns: unknown field "x"']


async def test_a_connection_is_kept_until_it_has_rested_too_long(config, monkeypatch):
    async with balancer(config, OK) as (client, heard):
        for _ in range(3):
            await apply(client, "n")
        assert list(map(len, heard)) == [3]
        assert heard[0][0].startswith(b"PATCH /behind/api/v1/namespaces/n/configmaps/a?")
    monkeypatch.setattr(patches, "IDLE_SECONDS", 0.01)
    async with balancer(config, OK) as (client, heard):
        await apply(client, "n")
        await until(lambda: heard[0][-1] == "closed")
        assert await apply(client, "n") == {}


async def test_a_connection_that_said_too_much_is_not_used_again(config):
    async with balancer(config, OK + b"HTTP/1.1 408 Bye\r\n\r\n") as (client, heard):
        assert [await apply(client, "n") for _ in range(2)] == [{}, {}]
        assert len(heard) == 2


async def test_what_is_not_http_is_named(config):
    async with balancer(config, b"SSH-2.0-x\r\n") as (client, _):
        with pytest.raises(UnreachableError, match="the answer is not HTTP"):
            await apply(client, "n")


async def test_a_content_type_cannot_add_a_header(config):
    async with balancer(config, OK) as (client, heard):
        with pytest.raises(KubekinError, match="'Content-Type' holds a line break"):
            await client.request("PATCH", "/x", body=b"{}", content_type="a\r\nX: y")
        assert heard == []
