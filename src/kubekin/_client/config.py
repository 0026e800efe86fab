"""Choose the cluster and the identity as kubectl would."""

import base64
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from kubekin._client.proxies import is_loopback, proxy_for
from kubekin._client.settings import ClusterConfig, ExecPlugin
from kubekin._errors import KubekinError

if TYPE_CHECKING:
    from kubekin._client.kubeconfig import Section

__all__ = ["ClusterConfig", "load_config"]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"
_UNSUPPORTED = {
    "auth-provider": "use an exec plugin, such as kubelogin for OIDC",
    "username": "use a token, a client certificate or an exec plugin",
    "password": "use a token, a client certificate or an exec plugin",
}


def load_config(kubeconfig: str | None = None, context: str | None = None) -> ClusterConfig:
    """Read `kubeconfig`, else KUBECONFIG's files, else ~/.kube/config, else the Pod's account.

    A file or context that was asked for and is missing is an error: falling back could reach
    another cluster than the one meant.
    """
    if kubeconfig:
        return _from_files([Path(os.path.expanduser(kubeconfig))], context)
    if listed := os.environ.get("KUBECONFIG"):
        files = [Path(name) for name in listed.split(os.pathsep) if os.path.exists(name)]
        if not files:
            raise KubekinError(f"KUBECONFIG names no file that exists ({listed[:200]!r}); mend it")
        return _from_files(files, context)
    default = os.path.expanduser("~/.kube/config")
    if os.path.exists(default) and os.path.getsize(default):
        return _from_files([Path(default)], context)
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not context:
        return _in_cluster()
    raise KubekinError(
        "found no kubeconfig: give --kubeconfig, set KUBECONFIG or write ~/.kube/config; "
        "'kubekin dev' needs no cluster"
    )


def _in_cluster() -> ClusterConfig:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    if not os.access(SERVICE_ACCOUNT / "token", os.R_OK):
        raise KubekinError(
            f"cannot read this Pod's token in {SERVICE_ACCOUNT}; "
            "set automountServiceAccountToken: true, or give --kubeconfig"
        )
    namespace = os.environ.get("POD_NAMESPACE", "")
    if not namespace and (SERVICE_ACCOUNT / "namespace").exists():
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    return ClusterConfig(
        server=server,
        namespace=namespace or "default",
        authority=SERVICE_ACCOUNT / "ca.crt",
        token_file=SERVICE_ACCOUNT / "token",
        proxy=proxy_for(server),
    )


def _from_files(files: list[Path], context_name: str | None) -> ClusterConfig:
    from kubekin._client.kubeconfig import Kubeconfig  # a Pod never pays for importing YAML

    merged = Kubeconfig(files)
    name = context_name or merged.current_context
    if not name or name not in merged.contexts:
        problem = f"has no context {name!r}" if name else "sets no current-context"
        known = ", ".join(map(repr, sorted(merged.contexts)[:20]))
        mend = f"give --context with one of {known}" if known else "give another --kubeconfig"
        raise KubekinError(f"{os.pathsep.join(map(str, files))} {problem}; {mend}")
    context = merged.contexts[name]
    cluster = _referenced(context, "cluster", merged.clusters)
    config = _cluster(cluster, context.get("namespace", str) or "default")
    if not context.get("user", str):
        return config
    user = _referenced(context, "user", merged.users)
    config = replace(config, impersonation=_impersonation(user))
    # Like kubectl, never send credentials in the clear.
    return _signed_in(config, user, cluster) if config.server.startswith("https:") else config


def _referenced(context: "Section", noun: str, known: "dict[str, Section]") -> "Section":
    name = context.get(noun, str)
    if name not in known:
        raise context.error(f"its {noun} {name!r} is not defined; add it under {noun}s")
    return known[name]


def _cluster(cluster: "Section", namespace: str) -> ClusterConfig:
    try:
        url = urlsplit(cluster.get("server", str))
        host = url.hostname if url.port != 0 and url.scheme in ("http", "https") else None
    except ValueError:
        host = None
    if not host or not host.isprintable() or " " in host:
        raise cluster.error("server must be a URL such as https://example.com:6443")
    if "@" in url.netloc or url.query:
        raise cluster.error("server must hold no user, password or query; remove that part")
    server = f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"
    authority = cluster.pem("certificate-authority")
    insecure = cluster.get("insecure-skip-tls-verify", bool)
    if insecure and authority:
        raise cluster.error("insecure-skip-tls-verify contradicts certificate-authority; drop one")
    proxy = cluster.get("proxy-url", str)
    if proxy and not proxy.startswith(("http://", "https://")):
        raise cluster.error("proxy-url must start with http:// or https://; SOCKS is unsupported")
    return ClusterConfig(
        server=server,
        namespace=namespace,
        authority=authority,
        insecure=insecure,
        tls_server_name=cluster.get("tls-server-name", str) or None,
        proxy=proxy or proxy_for(server),
        compress=not (cluster.get("disable-compression", bool) or is_loopback(host)),
    )


def _signed_in(config: ClusterConfig, user: "Section", cluster: "Section") -> ClusterConfig:
    for name, mend in _UNSUPPORTED.items():
        if user.values.get(name):
            raise user.error(f"{name} is not supported; {mend}")
    certificate = user.pem("client-certificate")
    key = user.pem("client-key") if certificate else None
    if certificate and not key:
        raise user.error("client-certificate needs its key; set client-key or client-key-data")
    token, token_file = user.get("token", str).strip(), user.path("tokenFile")
    if token or token_file or certificate:
        return replace(config, token=token, token_file=token_file, certificate=certificate, key=key)
    if user.values.get("exec") is not None:
        return replace(config, plugin=_plugin(user.section("exec"), cluster, config))
    return config


def _impersonation(user: "Section") -> tuple[tuple[str, str], ...]:
    name, uid, extra = user.get("as", str), user.get("as-uid", str), user.section("as-user-extra")
    headers = [("Impersonate-Uid", uid)] if uid else []
    headers += [("Impersonate-Group", group) for group in user.strings("as-groups")]
    headers += [
        (f"Impersonate-Extra-{quote(key, safe='')}", value)
        for key in extra.values
        for value in extra.strings(key)
    ]
    if headers and not name:
        raise user.error("as-uid, as-groups and as-user-extra need a user; set 'as'")
    headers = [("Impersonate-User", name), *headers] if name else []
    if not all(value.isprintable() for _, value in headers):
        raise user.error("an 'as' field holds a line break or control character; remove it")
    return tuple(headers)


def _plugin(section: "Section", cluster: "Section", config: ClusterConfig) -> ExecPlugin:
    api_version, command = section.get("apiVersion", str), section.get("command", str)
    if api_version not in _EXEC_VERSIONS:
        raise section.error(f"apiVersion must be {' or '.join(_EXEC_VERSIONS)}")
    if not command:
        raise section.error("command is missing; name the program that prints credentials")
    mode = section.get("interactiveMode", str) or "IfAvailable"
    if mode not in ("Never", "IfAvailable", "Always"):
        raise section.error("interactiveMode must be Never, IfAvailable or Always")
    wants_cluster = section.get("provideClusterInfo", bool)
    return ExecPlugin(
        api_version=api_version,
        command=str(section.path("command")) if os.sep in command else command,
        args=tuple(section.strings("args")),
        env={item.get("name", str): item.get("value", str) for item in section.sections("env")},
        interactive_mode=mode,
        install_hint=" ".join(section.get("installHint", str).split()),
        cluster_info=_cluster_info(cluster, config) if wants_cluster else None,
    )


def _cluster_info(cluster: "Section", config: ClusterConfig) -> dict[str, Any]:
    shared = "server tls-server-name insecure-skip-tls-verify proxy-url disable-compression"
    info = {name: value for name in shared.split() if (value := cluster.values.get(name))}
    if authority := config.authority:
        pem = authority if isinstance(authority, bytes) else authority.read_bytes()
        info["certificate-authority-data"] = base64.b64encode(pem).decode()
    for extension in cluster.sections("extensions"):
        if extension.get("name", str) == _EXEC_EXTENSION:
            info["config"] = extension.values.get("extension")
    return info
