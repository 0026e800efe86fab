"""A controller's hooks, with the credentials that they name read from the cluster."""

import base64
import codecs
from functools import partial
from typing import NamedTuple

import aiohttp
import msgspec

from kubekin._client.client import Client
from kubekin._errors import KubekinError
from kubekin._metacontroller.endpoints import endpoint_of
from kubekin._metacontroller.metrics import HookMetrics
from kubekin._metacontroller.models import ControllerObject, Hook, ObjectRef
from kubekin._metacontroller.webhook import Caller
from kubekin._model.kinds import ApiResource


class Callers(NamedTuple):
    sync: Caller | None
    finalize: Caller | None
    customize: Caller | None


async def callers_of(
    obj: ControllerObject, client: Client, session: aiohttp.ClientSession, *, log_bodies: bool
) -> Callers:
    hooks = obj.spec.hooks
    if hooks is None:
        raise KubekinError("it has no hooks: add spec.hooks.sync")

    async def caller(name: str, hook: Hook | None) -> Caller | None:
        if hook is None or hook.webhook is None:
            return None
        try:
            configs = obj.spec.endpoint_configs or ()
            endpoint = await endpoint_of(hook.webhook, configs, partial(_read_key, client))
            metrics = HookMetrics(name, endpoint.shown, type(obj).__name__, obj.metadata.name)
            return Caller(name, hook, endpoint, session, metrics, log_bodies=log_bodies)
        except KubekinError as error:
            raise KubekinError(f"the {name} hook cannot be used: {error}") from None

    return Callers(*[await caller(name, getattr(hooks, name)) for name in Callers._fields])


async def _read_key(client: Client, kind: str, reference: ObjectRef, key: str) -> bytes:
    resource = ApiResource("v1", kind, f"{kind.lower()}s", True, False)
    what = f"{kind} {reference.namespace}/{reference.name}"
    answer = await client.get(resource, reference.namespace, reference.name)
    if answer is None:
        raise KubekinError(f"the {what} does not exist")
    document = msgspec.json.decode(answer)
    for field in ("data", "binaryData"):
        if (value := (document.get(field) or {}).get(key)) is not None:
            plain = (kind, field) == ("ConfigMap", "data")
            stored: bytes = value.encode() if plain else base64.b64decode(value)
            return stored.removeprefix(codecs.BOM_UTF8)  # as a Windows editor saves a file
    raise KubekinError(f"the {what} has no key {key!r}")
