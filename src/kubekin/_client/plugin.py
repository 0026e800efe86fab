"""Exec credential plugins. What a plugin prints on standard output is never shown."""

import asyncio
import os
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec

from kubekin._client.settings import ExecPlugin
from kubekin._errors import KubekinError

# Long enough for a person to log in with a browser.
TIMEOUT = 180.0
_MAX_OUTPUT = 2**20


class Issued(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    def __repr__(self) -> str:
        return "Issued(...)"


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    status: Issued


async def run_plugin(plugin: ExecPlugin) -> Issued:
    output = await _output(plugin)
    try:
        answer = msgspec.json.decode(output.removeprefix(b"\xef\xbb\xbf"), type=_Answer)
    except (msgspec.DecodeError, UnicodeError):
        raise _failure(plugin, "printed no valid ExecCredential") from None
    issued = answer.status
    if answer.api_version != plugin.api_version:
        raise _failure(plugin, f"did not answer in {plugin.api_version}", "match exec.apiVersion")
    if bool(issued.client_certificate_data) != bool(issued.client_key_data):
        raise _failure(plugin, "gave only one of a certificate and its key")
    if not (issued.token or issued.client_certificate_data):
        raise _failure(plugin, "gave neither a token nor a certificate")
    return issued


async def _output(plugin: ExecPlugin) -> bytes:
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise _failure(plugin, "needs a terminal", "run in one, or change exec.interactiveMode")
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.cluster_info is not None:
        spec["cluster"] = plugin.cluster_info
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    try:
        # Standard error stays the user's: plugins print their login prompts there.
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env={
                **os.environ,
                **plugin.env,
                "KUBERNETES_EXEC_INFO": msgspec.json.encode(info).decode(),
            },
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "bad args or env"
        mend = plugin.install_hint or "install it, or correct exec in the kubeconfig"
        raise _failure(plugin, f"did not start ({cause})", mend) from None
    assert process.stdout is not None
    output = b""
    try:
        async with asyncio.timeout(TIMEOUT):
            while chunk := await process.stdout.read(_MAX_OUTPUT):
                output += chunk
                if len(output) > _MAX_OUTPUT:
                    raise _failure(plugin, "printed more than 1 MiB")
            code = await process.wait()
    except TimeoutError:
        raise _failure(plugin, f"did not finish in {TIMEOUT:g} s") from None
    finally:
        if process.returncode is None:
            # The wait is bounded because the plugin's own children may hold its pipe open.
            with suppress(ProcessLookupError, TimeoutError):
                process.kill()
                await asyncio.wait_for(process.communicate(), 1)
    if code:
        raise _failure(plugin, f"exited with code {code}", "log in again, or run it by hand")
    return output


def _failure(plugin: ExecPlugin, problem: str, mend: str = "run it by hand") -> KubekinError:
    return KubekinError(f"the credential plugin {plugin.command!r} {problem}; {mend}")
