"""What was written, by the API server's own account."""

import threading
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import msgspec

from kubekin._controlplane.records import Write
from kubekin._model.struct import Struct

CONTROLLER_MANAGER = "controller-manager"

POLICY = msgspec.json.encode(
    {
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "rules": [
            {"level": "None", "users": ["system:apiserver", CONTROLLER_MANAGER]},
            # Access and token reviews are posted, but store nothing.
            {
                "level": "None",
                "resources": [
                    {"group": "authorization.k8s.io"},
                    {"group": "authentication.k8s.io"},
                ],
            },
            {
                "level": "Metadata",
                "verbs": ["create", "update", "patch", "delete", "deletecollection"],
            },
        ],
    }
)

# A request in flight when the server was killed never gets its second line.
_PATIENCE = 2.0


class Target(Struct):
    api_group: str = ""
    api_version: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""


class _Status(Struct):
    code: int = 0


class Entry(Struct):
    id: str = msgspec.field(name="auditID")
    uri: str = msgspec.field(name="requestURI")
    stage: str
    verb: str
    user_agent: str = ""
    object_ref: Target = Target()
    response_status: _Status = _Status()

    def as_write(self) -> Write:
        to = self.object_ref
        # The server files a Namespace under itself.
        namespace = "" if (to.api_group, to.resource) == ("", "namespaces") else to.namespace
        return Write(
            verb=self.verb,
            resource=to.resource,
            subresource=to.subresource,
            namespace=namespace,
            name=to.name,
            code=self.response_status.code,
        )


class AuditLog:
    """The requests that arrived after this was made, in order of arrival, without dry runs."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = path.stat().st_size if path.exists() else 0
        self._entries: dict[str, Entry] = {}
        self._unanswered: set[str] = set()
        self._lock = threading.Lock()

    def entries(self) -> list[Entry]:
        with self._lock:
            self._read()
            # A write can be seen in the cluster a moment before its answer is logged.
            awaited = set(self._unanswered)
            deadline = time.monotonic() + _PATIENCE
            while awaited & self._unanswered and time.monotonic() < deadline:
                time.sleep(0.005)
                self._read()
            self._unanswered -= awaited
            return [each for each in self._entries.values() if each.stage != "RequestReceived"]

    def _read(self) -> None:
        if not self._path.exists():
            return
        with self._path.open("rb") as log:
            log.seek(self._offset)
            whole_lines = log.read().split(b"\n")[:-1]
        for line in whole_lines:
            self._offset += len(line) + 1
            try:
                entry = msgspec.json.decode(line, type=Entry)
            except msgspec.DecodeError:
                continue  # The end of a line that was being written when this reader was made.
            if entry.stage != "RequestReceived":
                self._unanswered.discard(entry.id)
                if entry.id in self._entries:
                    self._entries[entry.id] = entry
            elif "dryRun" not in parse_qs(urlsplit(entry.uri).query):
                self._unanswered.add(entry.id)
                self._entries[entry.id] = entry
