"""The embedded control plane's etcd, through its JSON gateway.

Loading and resetting objects here is far cheaper than through the API server, which then serves
them like any others. No contender comes this way.
"""

import ssl
from base64 import b64decode, b64encode
from collections.abc import Iterable
from http.client import HTTPSConnection
from typing import Any

import msgspec

from benchmarks.failure import Failure
from kubekin.testing import ControlPlane

BATCH = 100  # etcd allows 128 operations in a transaction


class Storage:
    def __init__(self, plane: ControlPlane) -> None:
        credentials = plane._files.credentials
        tls = ssl.create_default_context(cafile=credentials / "etcd-ca.crt")
        tls.load_cert_chain(credentials / "etcd.crt", credentials / "etcd.key")
        port = plane._etcd_port  # type: ignore[attr-defined]
        self._socket = HTTPSConnection("127.0.0.1", port, context=tls, timeout=120)

    def close(self) -> None:
        self._socket.close()

    def revision(self) -> int:
        """The resourceVersion of the cluster's latest write."""
        return int(self._call("range", {"key": _text(b"/")})["header"]["revision"])

    def get(self, key: str) -> bytes:
        [found] = self._call("range", {"key": _text(key.encode())})["kvs"]
        return b64decode(found["value"])

    def put(self, batch: Iterable[tuple[str, bytes]]) -> int:
        """Store at most `BATCH` values, and give the revision."""
        puts = [
            {"request_put": {"key": _text(key.encode()), "value": _text(value)}}
            for key, value in batch
        ]
        return int(self._call("txn", {"success": puts})["header"]["revision"])

    def clear(self, folder: str) -> int | None:
        """Delete every key under `folder/`, and give the revision if there was any."""
        # "0" is the character after "/".
        keys = {"key": _text(f"{folder}/".encode()), "range_end": _text(f"{folder}0".encode())}
        answer = self._call("deleterange", keys)
        return int(answer["header"]["revision"]) if answer.get("deleted") else None

    def compact(self) -> None:
        """Forget old versions, which would otherwise fill etcd's 2 GB at the largest sizes."""
        self._call("compaction", {"revision": self.revision(), "physical": True})

    def _call(self, method: str, body: dict[str, Any]) -> Any:
        self._socket.request("POST", f"/v3/kv/{method}", msgspec.json.encode(body))
        response = self._socket.getresponse()
        answer = response.read()
        if response.status != 200:
            raise Failure(f"etcd refused a {method}: {answer.decode(errors='replace')}")
        return msgspec.json.decode(answer)


def _text(value: bytes) -> str:
    return b64encode(value).decode()
