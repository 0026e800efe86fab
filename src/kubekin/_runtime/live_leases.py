"""Finds a Lease that shows an operator to be running, from outside that operator."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from kubekin._client.client import Client
from kubekin._engine.declarations import Limits
from kubekin._engine.operations import lease_for
from kubekin._errors import ApiError
from kubekin._model.kinds import ApiResource, Json
from kubekin._operator import Operator
from kubekin._runtime.lease import LEASES, Timing

_NAMESPACES = ApiResource("v1", "Namespace", "namespaces", False, True)
_PARTITION = re.compile(r"\.[0-9a-f]{10}$")  # the hash of limits, which are not known here


class LiveLease(NamedTuple):
    namespace: str
    name: str
    holder: str


async def live_lease(client: Client, operator: Operator, likely: Iterable[str]) -> LiveLease | None:
    """Of any operation and partition. `likely` namespaces are tried even if none may be listed."""
    specs = operator._specs.values()
    names = {lease_for(spec, operator.name, Limits(), elect=True) for spec in specs}
    for lease in await _visible_leases(client, likely):
        metadata, spec = lease["metadata"], lease.get("spec", {})
        name = metadata["name"]
        if (name in names or _PARTITION.sub("", name) in names) and _is_live(spec):
            return LiveLease(metadata["namespace"], name, spec["holderIdentity"])
    return None


def _is_live(spec: Json) -> bool:
    """By this machine's clock: to see it go unrenewed, as a standby does, would take a term."""
    if not spec.get("holderIdentity") or not spec.get("renewTime"):
        return False
    age = datetime.now(UTC) - datetime.fromisoformat(spec["renewTime"])
    return age.total_seconds() < float(spec.get("leaseDurationSeconds") or Timing().duration)


async def _visible_leases(client: Client, likely: Iterable[str]) -> list[Json]:
    if (everywhere := await _list(client, LEASES)) is not None:
        return everywhere
    listed = [each["metadata"]["name"] for each in await _list(client, _NAMESPACES) or ()]
    leases: list[Json] = []
    for namespace in dict.fromkeys([*likely, *listed]):
        leases += await _list(client, LEASES, namespace) or ()
    return leases


async def _list(client: Client, resource: ApiResource, namespace: str = "") -> list[Json] | None:
    """None if that is forbidden."""
    pages = client.pages(resource, namespace=namespace)
    try:
        return [msgspec.json.decode(item) async for items, _ in pages for item in items]
    except ApiError as error:
        if error.status != 403:
            raise
        return None
