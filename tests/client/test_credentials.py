import asyncio
import json
import os
import socket
import ssl
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization

from client.support import (
    CONFIG_MAPS,
    PEM,
    b64,
    bare_certificate,
    bare_tls,
    config_map,
    kubectl,
    pipe,
    until,
    who_am_i,
    write_kubeconfig,
)
from kubekin import ApiError, KubekinError
from kubekin._client import config as config_module
from kubekin._client import credentials, plugin
from kubekin._client.client import Client
from kubekin._client.config import load_config
from kubekin._client.tls import tls_context
from kubekin._errors import UnreachableError

V1 = "client.authentication.k8s.io/v1"


@pytest.fixture
def server(config):
    return {"server": config.server, "certificate-authority-data": b64(config.authority)}


class Plugin:
    """An exec plugin that prints what it was last given, and notes each run."""

    def __init__(self, folder):
        self.folder = folder
        script = 'cd "$FOLDER"; echo $KUBERNETES_EXEC_INFO >> runs; cat "$1"'
        (folder / "plugin").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "plugin").chmod(0o700)

    def user(self, version=V1, **fields):
        env = [{"name": "FOLDER", "value": str(self.folder)}]
        spec = {"command": "./plugin", "args": ["answer"], "env": env, "interactiveMode": "Never"}
        return {"exec": {"apiVersion": version, **spec, **fields}}

    def gives(self, version=V1, **status):
        answer = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (self.folder / "answer").write_text(json.dumps(answer))

    @property
    def runs(self):
        return [json.loads(line) for line in (self.folder / "runs").read_text().splitlines()]


@pytest.mark.parametrize(
    "case",
    [
        "token",
        "token file",
        "token and token file",
        "certificate data",
        "certificate files",
        "exec token",
        "exec certificate",
        "token and exec",
        "impersonation",
    ],
)
async def test_the_same_identity_as_kubectl(case, control_plane, config, cluster, server, tmp_path):
    certificate, key = control_plane._client_certificate("carol", groups=["team"])
    other = load_config(str(cluster.new_account([]).kubeconfig)).token
    for name, content in {"crt": certificate, "key": key, "token": f"{other}\n".encode()}.items():
        (tmp_path / name).write_bytes(content)
    helper = Plugin(tmp_path)
    helper.gives(token=other)
    if case == "exec certificate":
        helper.gives(
            f"{V1}beta1", clientCertificateData=certificate.decode(), clientKeyData=key.decode()
        )
    user = {
        "token": {"token": config.token},
        "token file": {"tokenFile": "token"},
        "token and token file": {"token": config.token, "tokenFile": "token"},
        "certificate data": {
            "client-certificate-data": b64(certificate),
            "client-key-data": b64(key),
        },
        "certificate files": {"client-certificate": "crt", "client-key": "./key"},
        "exec token": helper.user(provideClusterInfo=True),
        "exec certificate": helper.user(f"{V1}beta1"),
        "token and exec": {"token": config.token, **helper.user()},
        "impersonation": {
            "token": config.token,
            "as": "dörte",
            "as-uid": "7",
            "as-groups": ["a", "b"],
            "as-user-extra": {"example.com/why": ["x", "y"]},
        },
    }[case]
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    server |= {"tls-server-name": "localhost", "extensions": [extension]}
    path = write_kubeconfig(tmp_path / "config", server, user)

    async with Client(load_config(path)) as client:
        ours = await who_am_i(client)

    theirs = kubectl(control_plane, "--kubeconfig", path, "auth", "whoami")
    assert ours == theirs["status"]["userInfo"]
    if case.startswith("exec"):
        assert helper.runs[0] == helper.runs[1]


async def test_in_a_pod_a_replaced_token_is_read_on_401(config, tmp_path, monkeypatch):
    monkeypatch.setattr(config_module, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", config.server.rpartition(":")[2])
    (tmp_path / "ca.crt").write_bytes(config.authority)
    (tmp_path / "token").write_text("hunter2")
    async with Client(load_config()) as client:
        with pytest.raises(ApiError, match=f"{config.server} refused .*log in again") as raised:
            await client.check()
        assert "hunter2" not in str(raised.value)

        (tmp_path / "token").write_text(config.token)
        attempts = []
        client.before_write = lambda: attempts.append(1)
        assert (await who_am_i(client))["username"] == "admin"
        assert len(attempts) == 2


async def test_files_are_read_again_in_time(control_plane, config, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    crt, key, token = (tmp_path / name for name in ("crt", "key", "token"))
    first, second = (control_plane._client_certificate(name) for name in ("first", "second"))
    crt.write_bytes(first[0])
    key.write_bytes(first[1])
    async with Client(replace(config, token="", certificate=crt, key=key)) as client:
        assert (await who_am_i(client))["username"] == "first"
        crt.write_bytes(second[0])
        assert (await who_am_i(client))["username"] == "first"
        assert "keeping the earlier credentials" in caplog.text
        key.write_bytes(second[1])
        assert (await who_am_i(client))["username"] == "second"

    token.write_text("wrong")
    async with Client(replace(config, token="", token_file=token)) as client:
        await client.transport.sign_in()
        token.write_text(f"{config.token}\r\n", encoding="utf-8-sig")
        attempts = []
        client.before_write = lambda: attempts.append(1)
        assert (await who_am_i(client))["username"] == "admin"
        assert len(attempts) == 1
        token.unlink()
        assert (await who_am_i(client))["username"] == "admin"


@pytest.mark.parametrize("why", ["expired", "rejected"])
async def test_a_plugin_runs_once_for_all_waiting_requests(why, config, server, tmp_path):
    helper = Plugin(tmp_path)
    if why == "expired":
        helper.gives(token=config.token, expirationTimestamp="2020-01-01T00:00:00Z")
    else:
        helper.gives(token="revoked")
    async with Client(
        load_config(write_kubeconfig(tmp_path / "c", server, helper.user()))
    ) as client:
        await client.transport.sign_in()
        helper.gives(token=config.token, expirationTimestamp="2100-01-01T00:00:00Z")
        async with asyncio.timeout(30):
            while len(helper.runs) == 1:
                await asyncio.gather(*(client.request("GET", "/api") for _ in range(20)))
                await asyncio.sleep(0.1)
        await client.check()
    assert len(helper.runs) == 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"command": "./absent", "installHint": "Get it\nhere"}, "did not start .*; Get it here"),
        ({"command": "sh", "args": ["-c", "echo hunter2; exit 3"]}, "exited with code 3"),
        ({"command": "echo", "args": ["hunter2"]}, "no valid ExecCredential"),
        ({"command": "yes", "args": ["hunter2"]}, "more than 1 MiB"),
        ({"command": "sleep", "args": ["60"]}, "did not finish"),
        ({"interactiveMode": "Always"}, "needs a terminal"),
        ({"apiVersion": f"{V1}beta1"}, "did not answer in"),
        ({}, "only one of a certificate and its key"),
    ],
)
async def test_a_failing_plugin_gets_one_line(fields, message, server, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    if fields.get("command") == "sleep":
        monkeypatch.setattr(plugin, "TIMEOUT", 0.1)
    helper = Plugin(tmp_path)
    helper.gives(clientKeyData="hunter2")
    path = write_kubeconfig(tmp_path / "config", server, helper.user(**fields))
    async with Client(load_config(path)) as client:
        with pytest.raises(KubekinError, match=message) as raised:
            await client.check()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("in_memory", [True, False])
def test_a_key_leaves_no_file(in_memory, control_plane, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    if not in_memory:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    certificate, key = control_plane._client_certificate("carol")
    locked = serialization.load_pem_private_key(key, None).private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"x")
    )
    common = {"authority": certificate, "insecure": False, "certificate": certificate}
    tls_context(**common, key=key.replace(b"\n", b"\r\n"))
    tls_context(**common, key=b"\xef\xbb\xbf" + key)
    for bad, message in ((locked, "encrypted"), (b"hunter2", "not a usable PEM pair")):
        with pytest.raises(KubekinError, match=message):
            tls_context(**common, key=bad)
    assert list(tmp_path.iterdir()) == []


async def test_a_ca_without_key_identifiers_is_trusted_and_still_checked(tmp_path):
    serving, authority = bare_tls(tmp_path)

    async def shake_hands(trusted, host):
        context = tls_context(authority=trusted, insecure=False, certificate=None, key=None)
        _, writer = await asyncio.open_connection(*address, ssl=context, server_hostname=host)
        writer.close()
        await writer.wait_closed()

    listener = await asyncio.start_server(lambda _, w: w.close(), "127.0.0.1", 0, ssl=serving)
    async with listener:
        address = listener.sockets[0].getsockname()
        await shake_hands(authority, "127.0.0.1")
        with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
            await shake_hands(authority, "localhost")
        with pytest.raises(ssl.SSLCertVerificationError):
            await shake_hands(bare_certificate("ca")[0].public_bytes(PEM), "127.0.0.1")
    await until(lambda: len(asyncio.all_tasks()) == 1)


async def test_check_names_the_server_the_cause_and_the_mend(config):
    stranger = bare_certificate("ca")[0].public_bytes(PEM)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        for changes, message in [
            ({"server": f"https://{nowhere}"}, "connection refused; check that the cluster"),
            ({"authority": stranger}, "not trusted .*; set certificate-authority"),
            ({"tls_server_name": "other.test"}, "not trusted .*; set tls-server-name"),
            ({"token": ""}, "system:anonymous.*; check the context's user"),
        ]:
            async with Client(replace(config, **changes)) as client:
                with pytest.raises(KubekinError, match=f"{client.config.server}.*{message}"):
                    await client.check()
    async with Client(replace(config, authority=None, insecure=True)) as client:
        await client.check()
    with pytest.raises(KubekinError, match="is not a URL"):
        await Client(replace(config, server="https://127.0.0.1:tcp")).__aenter__()


async def test_proxy_url(config, server, namespace, tmp_path):
    heads = []

    async def tunnel(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        if b64(b"me:hunter2") not in heads[-1]:
            writer.write(b"HTTP/1.1 407 No\r\n\r\n")
            return writer.close()
        port = int(config.server.rpartition(":")[2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    def through(login):
        address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        cluster = server | {"proxy-url": f"http://{login}@{address}"}
        cluster |= {"server": "https://only-the-proxy-knows.test", "tls-server-name": "localhost"}
        return load_config(write_kubeconfig(tmp_path / "c", cluster, {"token": config.token}))

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as proxy:
        async with Client(through("me:hunter2")) as client:
            assert (await who_am_i(client))["username"] == "admin"
            await client.apply(CONFIG_MAPS, namespace, "a", config_map("a"), manager="m")
        async with Client(through("you:hunter2")) as client:
            with pytest.raises(UnreachableError, match="the proxy answered HTTP 407") as raised:
                await client.check()
    assert heads[0].startswith("CONNECT only-the-proxy-knows.test:443")
    assert config.token not in heads[0]
    assert "hunter2" not in str(raised.value)
    await until(lambda: len(asyncio.all_tasks()) == 1)
