"""Where a cluster is and who we are to it. Secret fields stay out of every repr."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

# PEM text itself, or a file to read again from time to time.
Pem: TypeAlias = bytes | Path


@dataclass(frozen=True, slots=True, kw_only=True)
class ExecPlugin:
    """A program that prints credentials."""

    api_version: str
    command: str
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    interactive_mode: str = "Never"
    install_hint: str = ""
    cluster_info: Mapping[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterConfig:
    """One context of a kubeconfig, or a Pod's service account.

    `server` has no trailing slash, and may have a path prefix.
    """

    server: str
    namespace: str = "default"
    authority: Pem | None = field(default=None, repr=False)
    insecure: bool = False
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    compress: bool = False
    token: str = field(default="", repr=False)
    token_file: Path | None = None
    certificate: Pem | None = field(default=None, repr=False)
    key: Pem | None = field(default=None, repr=False)
    plugin: ExecPlugin | None = None
    impersonation: tuple[tuple[str, str], ...] = ()
