"""Which kinds a server has, asked one group-version at a time."""

import msgspec

from kubekin._client.bodies import decode
from kubekin._client.flights import Flights
from kubekin._client.paths import group_path
from kubekin._client.transport import Transport
from kubekin._errors import ApiError, KindNotServedError
from kubekin._model.kinds import ApiResource, Kind


class _Versions(msgspec.Struct):
    versions: list[str]


class _Entry(msgspec.Struct):
    name: str
    kind: str
    namespaced: bool = False


class _Entries(msgspec.Struct, rename="camel"):
    group_version: str
    resources: list[_Entry] | None = None


_VERSIONS = msgspec.json.Decoder(_Versions)
_ENTRIES = msgspec.json.Decoder(_Entries)


class Discovery:
    """Only what exists is remembered, because a CRD may be installed at any moment."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._known: dict[str, list[ApiResource]] = {}
        self._flights: Flights[list[ApiResource]] = Flights()

    async def close(self) -> None:
        await self._flights.close()

    async def greet(self) -> None:
        """Raise unless an API server answers and knows us."""
        decode(_VERSIONS, await self._transport.send("GET", "/api"), "the answer to /api")

    async def resolve(self, kind: Kind, *, refresh: bool) -> ApiResource:
        found = None if refresh else _find(self._known.get(kind.api_version, []), kind)
        found = found or _find(await self.resources(kind.api_version, refresh=True), kind)
        if found is None:
            raise KindNotServedError(
                f"the server does not serve {kind}: install its CRD, or check the name and version"
            )
        return found

    async def resources(self, api_version: str, *, refresh: bool) -> list[ApiResource]:
        known = None if refresh else self._known.get(api_version)
        return list(
            known or await self._flights.join(api_version, lambda: self._fetch(api_version))
        )

    async def _fetch(self, api_version: str) -> list[ApiResource]:
        path = group_path(api_version)
        try:
            answer = await self._transport.send("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            await self.greet()  # a proxy that lost its backend says 404 too
            self._known.pop(api_version, None)
            return []
        entries = decode(_ENTRIES, answer, f"the answer to {path}").resources or []
        names = {entry.name for entry in entries}
        self._known[api_version] = [
            ApiResource(api_version, e.kind, e.name, e.namespaced, f"{e.name}/status" in names)
            for e in entries
            if "/" not in e.name
        ]
        return self._known[api_version]


def _find(resources: list[ApiResource], kind: Kind) -> ApiResource | None:
    return next((resource for resource in resources if resource.kind == kind.kind), None)
