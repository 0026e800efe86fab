"""How connections are made, kept and given up."""

import asyncio
import json
import random
import socket
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace

import pytest

from client.support import CONFIG_MAPS, b64, bare_tls, config_map, pipe, until
from kubekin import ApiError, KubekinError
from kubekin._client import credentials
from kubekin._client.client import Client
from kubekin._client.http import connection, pool
from kubekin._client.settings import ClusterConfig
from kubekin._errors import UnreachableError
from kubekin._runtime.process import run_loop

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
                if (said := answer(mine) if callable(answer) else answer) is None:
                    break
                writer.write(said)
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
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.01)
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


async def test_a_callers_text_cannot_reshape_a_request(config):
    async with balancer(config, OK) as (client, heard):
        with pytest.raises(KubekinError, match="'Content-Type' holds a line break"):
            await client.request("PATCH", "/x", body=b"{}", content_type="a\r\nX: y")
        with pytest.raises(KubekinError, match="is not an HTTP method"):
            await client.request("GET /y", "/x")
        assert heard == []


async def test_a_head_request_and_a_body_that_is_too_large_leave_the_client_usable(
    config, namespace
):
    async with Client(config) as client:
        assert await client.request("HEAD", "/healthz") == b""
        # The server may close the connection before it has read all of it.
        with pytest.raises(KubekinError, match=r"too large|cannot reach"):
            await apply(client, namespace, x="x" * 2**23)
        assert await apply(client, namespace)


async def test_a_stream_that_nobody_reads_is_not_kept_in_memory(config, monkeypatch):
    monkeypatch.setattr(connection, "_MOST_UNREAD", 1000)
    size = 2**25
    long = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (size, b"x" * size)
    async with balancer(config, long) as (client, _):
        with await client.transport.open_stream("/x", 30) as stream:
            await until(lambda: not stream._connection._transport.is_reading())
            assert stream.answer.waiting < size / 8
            assert len(await stream.read(size)) == size


@pytest.mark.parametrize("run", [asyncio.run, run_loop])
@pytest.mark.parametrize("framing", [b"Connection: close\r\nContent-Length: 8000000", b"A: b"])
@pytest.mark.parametrize("proxy", [None, "http", "https"])
def test_a_long_answer_is_whole_though_the_peer_closes_at_once(run, framing, proxy, tmp_path):
    serving, authority = bare_tls(tmp_path)
    body = random.Random(0).randbytes(8_000_000)

    async def serve(reader, writer):
        with closing(writer):
            if (await reader.readuntil(b"\r\n\r\n")).startswith(b"CONNECT "):
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", ports[0])
                await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))
            else:
                writer.write(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (framing, body))

    async def fetch():
        async with (
            await asyncio.start_server(serve, "127.0.0.1", 0, ssl=serving) as secure,
            await asyncio.start_server(serve, "127.0.0.1", 0) as plain,
        ):
            ports.extend(each.sockets[0].getsockname()[1] for each in (secure, plain))
            config = ClusterConfig(
                server=f"https://127.0.0.1:{ports[0]}",
                authority=authority,
                proxy=proxy and f"{proxy}://127.0.0.1:{ports[proxy == 'http']}",
            )
            async with Client(config) as client:
                fetched = await client.request("POST", "/x")  # a GET would be tried again
            await until(lambda: len(asyncio.all_tasks()) == 1)
        return fetched

    ports = []
    assert run(fetch()) == body


async def test_a_plain_server_is_reached_through_a_proxy_by_its_whole_url(config):
    async with balancer(config, OK) as (first, heard):
        proxy = first.config.server.replace("//", "//me:p%40ss@")
        plain = replace(first.config, server="http://only-the-proxy-knows.test", proxy=proxy)
        async with Client(plain) as client:
            assert await client.request("GET", "/api") == b"{}"
    assert heard[0][0].startswith(b"GET http://only-the-proxy-knows.test/api HTTP/1.1\r\n")
    assert f"Proxy-Authorization: Basic {b64(b'me:p@ss')}".encode() in heard[0][0]


async def test_many_new_connections_look_a_name_up_once(config, monkeypatch):
    loop, names = asyncio.get_running_loop(), []

    async def look_up(name, port, **options):
        names.append(name)
        return socket.getaddrinfo("127.0.0.1", port, **options)

    monkeypatch.setattr(loop, "getaddrinfo", look_up)
    async with balancer(config, OK) as (first, heard):
        named = replace(first.config, server=first.config.server.replace("127.0.0.1", "localhost"))
        async with Client(named) as client:
            await asyncio.gather(*(apply(client, "n") for _ in range(20)))
    assert (names, len(heard) > 1) == (["localhost"], True)


async def test_a_read_outlasts_any_number_of_forgotten_connections(config):
    async with balancer(config, lambda got: OK if len(got) == 1 else None) as (client, heard):
        await asyncio.gather(*(apply(client, "n") for _ in range(8)))
        assert len(heard) == 8
        assert await client.request("GET", "/x") == b"{}"


async def test_nothing_is_sent_behind_a_long_request_that_was_refused_early(config):
    refused = b"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n"
    async with balancer(config, lambda got: refused * (len(got) == 1)) as (client, heard):
        for _ in range(2):
            with pytest.raises(ApiError, match="HTTP 413"):
                await apply(client, "n", x="x" * 2**17)
        assert len(heard) == 2


@pytest.mark.parametrize("name", [".example", "a..b", "x" * 70, "a\0b"])
async def test_a_bad_server_name_is_named(name, config):
    with pytest.raises(KubekinError, match="correct tls-server-name"):
        await Client(replace(config, tls_server_name=name)).__aenter__()


async def test_compression_that_was_not_asked_for_is_named(config):
    packed = OK.replace(b"\r\n", b"\r\nContent-Encoding: br\r\n", 1)
    async with balancer(config, packed) as (client, _):
        for request in (apply(client, "n"), client.transport.open_stream("/x", 30)):
            with pytest.raises(UnreachableError, match="a proxy compressed the answer"):
                await request
