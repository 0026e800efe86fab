"""Where a hook is, and the trust and credentials with which it is called."""

import base64
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from yarl import URL

from kubekin._client.tls import tls_context
from kubekin._errors import KubekinError
from kubekin._metacontroller.models import Access, CABundle, EndpointConfig, ObjectRef, Webhook

# Given "Secret" or "ConfigMap", an object and a key, the value.
ReadKey = Callable[[str, ObjectRef, str], Awaitable[bytes]]

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SHORTEST_KEY = 8  # a shorter value in a query is a mere option


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str = field(repr=False)  # without a user or password
    tls: ssl.SSLContext | None = None
    authorization: str | None = field(default=None, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    has_credentials: bool = False

    @property
    def shown(self) -> str:
        """Without the query, which is where many hosts of functions take a key."""
        return self.url.partition("?")[0]


def url_of(webhook: Webhook) -> str:
    if webhook.url is not None:
        return webhook.url
    service = webhook.service
    if service is None or webhook.path is None:
        raise KubekinError("it needs a url, or both a service and a path")
    if not service.name or not service.namespace:
        raise KubekinError("its service needs a name and a namespace")
    port = 80 if service.port is None else service.port
    return f"{service.protocol or 'http'}://{service.name}.{service.namespace}:{port}{webhook.path}"


def access_for(webhook: Webhook, url: URL, configs: Sequence[EndpointConfig]) -> Access:
    if webhook.ca_bundle or webhook.client_tls or webhook.authorization or webhook.basic_auth:
        return webhook
    host = (url.host_subcomponent or "").lower()
    names = {f"{host}:{url.port}", *([host] if url.port == _DEFAULT_PORTS[url.scheme] else [])}
    return next((config for config in configs if config.host.lower() in names), webhook)


async def endpoint_of(
    webhook: Webhook, configs: Sequence[EndpointConfig], read: ReadKey
) -> Endpoint:
    text = url_of(webhook)
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in _DEFAULT_PORTS or not url.host:
        raise KubekinError("its URL is not valid: write it as http://host:port/path or https://...")
    access = access_for(webhook, url, configs)
    header, secrets = await _authorization(access, read)
    if url.user is not None or url.password is not None:
        if header is None:
            header, secrets = _basic((url.user or "").encode(), (url.password or "").encode())
        text = str(url.with_user(None))
    secrets += tuple(value for value in url.query.values() if len(value) >= _SHORTEST_KEY)
    needs_tls = url.scheme == "https" or access.ca_bundle or access.client_tls
    tls = await _tls(access, read) if needs_tls else None
    return Endpoint(text, tls, header, secrets, bool(header or access.client_tls))


async def _authorization(access: Access, read: ReadKey) -> tuple[str | None, tuple[str, ...]]:
    token, basic = access.authorization, access.basic_auth
    if token and basic:
        raise KubekinError("it has both authorization and basicAuth: keep one")
    if basic:
        user = (await read("Secret", basic.secret_ref, basic.username_key or "username")).strip()
        password = await read("Secret", basic.secret_ref, basic.password_key or "password")
        if b":" in user:
            raise KubekinError("the user name of basicAuth holds a colon: choose another")
        return _basic(user, password.strip())
    if token is None:
        return None, ()
    scheme = token.type.strip() or "Bearer"
    if scheme.lower() == "basic":
        raise KubekinError("authorization cannot have the type Basic: use basicAuth")
    stored = await read("Secret", token.secret_ref, token.secret_ref.key)
    value = stored.decode(errors="replace").strip()
    if not value or not f"{scheme} {value}".isprintable():
        raise KubekinError("the value of authorization must be one line of text, and not empty")
    return f"{scheme} {value}", (value,)


def _basic(user: bytes, password: bytes) -> tuple[str, tuple[str, ...]]:
    value = base64.b64encode(user + b":" + password).decode()
    return f"Basic {value}", (value, password.decode(errors="replace"))


async def _tls(access: Access, read: ReadKey) -> ssl.SSLContext:
    authority = await _authority(access.ca_bundle, read) if access.ca_bundle else None
    certificate = key = None
    if client := access.client_tls:
        certificate = await read("Secret", client.secret_ref, client.cert_key or "tls.crt")
        key = await read("Secret", client.secret_ref, client.private_key_key or "tls.key")
    try:
        return tls_context(authority=authority, insecure=False, certificate=certificate, key=key)
    except KubekinError as error:  # it speaks of a kubeconfig's fields
        if str(error).startswith("certificate-authority"):
            raise KubekinError("caBundle holds no valid PEM certificate") from None
        raise KubekinError("clientTLS is not a PEM certificate with its unencrypted key") from None


async def _authority(bundle: CABundle, read: ReadKey) -> bytes:
    reference = bundle.secret_ref or bundle.config_map_ref
    if sum(map(bool, (bundle.inline, bundle.secret_ref, bundle.config_map_ref))) != 1:
        raise KubekinError("caBundle needs exactly one of inline, secretRef and configMapRef")
    if reference is None:
        return (bundle.inline or "").encode()
    kind = "Secret" if bundle.secret_ref else "ConfigMap"
    return await read(kind, reference, reference.key or "ca.crt")
