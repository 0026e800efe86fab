"""The embedded control plane's life."""

import dataclasses
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

from kubekin._controlplane import audit, flags
from kubekin._controlplane.certificates import Authority, KeyPair
from kubekin._controlplane.connection import Connection
from kubekin._controlplane.kubeconfig import Access, write_private
from kubekin._controlplane.processes import PortTakenError, ProcessGroup, Program
from kubekin._controlplane.programs import find_programs
from kubekin._controlplane.workspace import Workspace
from kubekin._errors import KubekinError, UnreachableError

START_TIMEOUT = 120.0
_PORT_ATTEMPTS = 5


class ControlPlane:
    """Real etcd, kube-apiserver and kube-controller-manager on loopback, for a `with` block.

    It starts empty, with fresh credentials, and dies with this process. Its files and logs are in
    `directory`, or in a temporary one, and are removed at the end. `apiserver_args` are further
    flags for kube-apiserver. `audit=True` keeps the log that `Cluster.writes` reads.
    """

    kubeconfig: Path
    """The admin's, once it runs."""
    kubectl: Path | None
    """The kubectl that came with the servers, if one did."""

    def __init__(
        self,
        *,
        directory: str | os.PathLike[str] | None = None,
        apiserver_args: Sequence[str] = (),
        audit: bool = False,
    ) -> None:
        self._directory = None if directory is None else Path(directory)
        if isinstance(apiserver_args, str):
            raise KubekinError("apiserver_args is a list of flags, not one string")
        self._apiserver_args = list(apiserver_args)
        self._audit = audit
        self._running: ExitStack | None = None
        self._restarting = threading.Lock()

    def __enter__(self) -> Self:
        if self._running is not None:
            raise KubekinError("this control plane is already running")
        self._programs = find_programs()
        self.kubectl = self._programs.kubectl
        with ExitStack() as stack:
            self._files = Workspace(self._directory)
            self._files.claim()
            stack.callback(self._files.release)
            scratch = self._files.directory if self._files.temporary else None
            self._group = stack.enter_context(
                closing(ProcessGroup(self._files.logs, scratch=scratch))
            )
            self._start()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._restarting:
            running, self._running = self._running, None
            if running is not None:
                running.close()

    def restart_apiserver(self) -> None:
        """Kill the API server, start it again at the same URL, and wait until it is ready."""
        with self._restarting:
            self._require_running()
            # Left running it would back off for many seconds, or exit if it was still starting.
            self._group.stop("controller-manager")
            _retry_taken_port(self._start_apiserver)
            self._start_controller_manager()

    def _client_certificate(self, user: str, *, groups: Sequence[str] = ()) -> tuple[bytes, bytes]:
        """A certificate and its key, in PEM, that the API server accepts as that user."""
        self._require_running()
        return self._authority.issue(user, groups=groups)

    def _require_running(self) -> None:
        if self._running is None:
            raise KubekinError("the control plane is not running: use it in a 'with' block")

    def _start(self) -> None:
        self._authority = Authority()
        admin, manager = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        self._write_credentials({"admin": admin, audit.CONTROLLER_MANAGER: manager})

        def start_servers() -> None:
            self._port, self._etcd_port, peer_port = free_ports(3)
            self._access = Access(flags.loopback(self._port), self._authority.certificate, admin)
            self._group.stop_all()
            self._files.reset_data()
            arguments = flags.etcd(self._files, self._etcd_port, peer_port)
            self._group.start("etcd", [self._programs.etcd, *arguments])
            self._start_apiserver()

        _retry_taken_port(start_servers)
        dataclasses.replace(self._access, token=manager).write(
            self._files.credentials / "controller-manager.kubeconfig"
        )
        if program := self._start_controller_manager():
            # It serves no probe, but fills in this role as soon as it works.
            role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/view"
            self._await(program, role, lambda found: found.get("rules"))
        self.kubeconfig = self._access.write(self._files.kubeconfig)

    def _write_credentials(self, tokens: dict[str, str]) -> None:
        # etcd has a CA of its own, so that a user's certificate cannot get around RBAC.
        etcd_authority = Authority()
        pairs: dict[str, KeyPair] = {
            "apiserver": self._authority.issue("kube-apiserver"),
            "etcd": etcd_authority.issue("etcd"),
        }
        rows = [f"{token},{user},{user},system:masters\n" for user, token in tokens.items()]
        contents = {
            self._files.ca.name: self._authority.certificate,
            "etcd-ca.crt": etcd_authority.certificate,
            "accounts.key": self._authority.issue("service-accounts").key,
            "tokens.csv": "".join(rows).encode(),
            "audit-policy.json": audit.POLICY,
            **{f"{name}.crt": pair.certificate for name, pair in pairs.items()},
            **{f"{name}.key": pair.key for name, pair in pairs.items()},
        }
        for name, content in contents.items():
            write_private(self._files.credentials / name, content)

    def _start_apiserver(self) -> None:
        arguments = flags.apiserver(self._files, self._port, self._etcd_port)
        if self._audit:
            arguments += flags.audit(self._files)
        arguments += self._apiserver_args
        program = self._group.start("apiserver", [self._programs.apiserver, *arguments])
        self._await(program, "/readyz")
        self._await(program, "/api/v1/namespaces/default")

    def _start_controller_manager(self) -> Program | None:
        if self._programs.controller_manager is None:
            return None
        command: list[str | Path] = [
            self._programs.controller_manager,
            *flags.controller_manager(self._files),
        ]
        return self._group.start("controller-manager", command)

    def _rediscover(self) -> None:
        """Have the garbage collector learn of new CRDs now, not in up to 30 s."""
        with self._restarting:
            self._require_running()
            self._start_controller_manager()

    def _await(self, program: Program, path: str, ready: Callable[[Any], object] = bool) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        with closing(Connection(self._access, timeout=2)) as connection:
            while time.monotonic() < deadline:
                self._group.check()
                with suppress(UnreachableError):
                    response = connection.send("GET", path)
                    if response.status == 200 and ready(response.value()):
                        return
                time.sleep(0.05)
        raise KubekinError(
            f"{program.name} was not ready in {START_TIMEOUT:g} s: {program.last_words()}"
        )


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def _retry_taken_port(start: Callable[[], None]) -> None:
    for _ in range(_PORT_ATTEMPTS - 1):
        with suppress(PortTakenError):
            return start()
    return start()
