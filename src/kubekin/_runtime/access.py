"""The check at start-up that names every missing permission at once."""

import asyncio
import logging

import msgspec

from kubekin._client.client import Client
from kubekin._errors import KubekinError
from kubekin._manifests.permissions import Footprint, Grant, grants_for, merged
from kubekin._manifests.plurals import Served, guess
from kubekin._model.kinds import Model, kind_of

log = logging.getLogger("kubekin")

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_AT_ONCE = 4


async def report_missing_permissions(client: Client, footprint: Footprint) -> None:
    try:
        missing = await missing_permissions(client, footprint)
    except KubekinError as error:
        log.debug("permissions were not checked: %s", error)
        return
    lines = []
    for (namespace, group, resource, name), verbs in merged(missing).items():
        plural, slash, subresource = resource.partition("/")
        what = f"{plural}{'.' if group else ''}{group}{slash}{subresource}"
        where = f"in the namespace {namespace}" if namespace else "in the whole cluster"
        lines.append(f"{', '.join(verbs)}: {what}{f' named {name}' if name else ''} {where}")
    if not lines:
        log.info("%s has every permission that it declares", footprint.operator)
    else:
        log.warning(
            "these permissions are missing; grant them ('kubekin manifests' prints the roles), "
            "and the operator recovers without a restart:",
            extra={"details": "\n".join(lines)},
        )


async def missing_permissions(client: Client, footprint: Footprint) -> list[Grant]:
    served = {model: await _served(client, model) for model in footprint.models()}
    grants = grants_for(footprint, served.__getitem__)
    missing = []

    async def review() -> None:
        while grants:
            grant = grants.pop()
            if not await _allowed(client, grant):
                missing.append(grant)

    results = await asyncio.gather(*(review() for _ in range(_AT_ONCE)), return_exceptions=True)
    for error in filter(None, results):
        raise error
    return missing


async def _served(client: Client, model: Model) -> Served:
    try:
        resource = await client.resolve(kind_of(model))
    except KubekinError:
        return guess(model)[0]
    return Served(resource.plural, resource.namespaced)


async def _allowed(client: Client, grant: Grant) -> bool:
    resource, _, subresource = grant.resource.partition("/")
    asked = {**grant._asdict(), "resource": resource, "subresource": subresource}
    body = msgspec.json.encode({"spec": {"resourceAttributes": asked}})
    try:
        answer = msgspec.json.decode(await client.request("POST", _REVIEWS, body=body))
        return bool(answer["status"].get("allowed"))
    except (msgspec.DecodeError, LookupError, TypeError, AttributeError):
        raise KubekinError("the server's answer to an access review cannot be read") from None
