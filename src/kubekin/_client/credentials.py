"""The identity that requests carry, kept fresh."""

import logging
import math
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path

from kubekin._client.flights import Flights
from kubekin._client.plugin import run_plugin
from kubekin._client.settings import ClusterConfig, Pem
from kubekin._client.tls import tls_context
from kubekin._errors import KubekinError

REREAD_SECONDS = 60.0
_MAX_FILE = 4 * 2**20

log = logging.getLogger("kubekin.client")


@dataclass(frozen=True, slots=True)
class Identity:
    """Connections are pooled by `tls`, so a new certificate never rides an old connection."""

    authorization: str = field(repr=False)
    tls: ssl.SSLContext


class Credentials:
    def __init__(self, config: ClusterConfig) -> None:
        self._config = config
        self._identity: Identity | None = None
        self._pems: tuple[bytes | None, ...] = ()
        self._reread_at = 0.0
        self._expires_at = math.inf  # by the wall clock, which runs on while a laptop sleeps
        self._flights: Flights[Identity] = Flights()

    async def current(self) -> Identity:
        if self._identity and time.monotonic() < self._reread_at and time.time() < self._expires_at:
            return self._identity
        return await self._flights.join("", self._load)

    async def renew(self, rejected: Identity) -> bool:
        """After a 401: whether there is now another identity to try."""
        if self._identity is rejected:
            self._reread_at = 0.0
        return await self.current() != rejected

    async def close(self) -> None:
        await self._flights.close()

    async def _load(self) -> Identity:
        config = self._config
        if config.plugin:
            issued = await run_plugin(config.plugin)
            self._identity = self._build(
                issued.token or "",
                (issued.client_certificate_data or "").encode() or None,
                (issued.client_key_data or "").encode() or None,
            )
            expiry = issued.expiration_timestamp
            # A skewed clock must not run the plugin for every request.
            self._expires_at = max(expiry.timestamp(), time.time() + 1) if expiry else math.inf
            self._reread_at = math.inf
            return self._identity
        try:
            self._identity = self._build(self._token(), config.certificate, config.key)
        except KubekinError as error:
            if self._identity is None:
                raise
            # Files are often caught half-way through a rotation.
            log.warning("keeping the earlier credentials: %s", error)
        self._reread_at = time.monotonic() + REREAD_SECONDS
        return self._identity

    def _token(self) -> str:
        config = self._config
        if config.token_file is None:
            return config.token
        try:
            token = _read(config.token_file).decode("utf-8-sig", "replace").strip()
            if not token:
                raise KubekinError(f"the token file {config.token_file} is empty; write the token")
        except KubekinError:
            if self._identity or not config.token:
                raise
            return config.token
        return token

    def _build(self, token: str, certificate: Pem | None, key: Pem | None) -> Identity:
        if not (token.isascii() and token.isprintable()):
            raise KubekinError("the token holds a line break or non-ASCII text; copy it again")
        pems = tuple(
            _read(pem) if isinstance(pem, Path) else pem
            for pem in (self._config.authority, certificate, key)
        )
        if self._identity and pems == self._pems:
            tls = self._identity.tls
        else:
            tls = tls_context(
                authority=pems[0], insecure=self._config.insecure, certificate=pems[1], key=pems[2]
            )
        self._pems = pems
        return Identity(f"Bearer {token}" if token else "", tls)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE + 1)
    except OSError as error:
        raise KubekinError(f"cannot read {path}: {error.strerror}; correct the path") from None
    if len(content) > _MAX_FILE:
        raise KubekinError(f"{path} is too large to hold credentials; correct the path")
    return content
