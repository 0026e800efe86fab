"""The control plane that the contenders run on: its objects, and its count of requests."""

import re
import ssl
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPResponse, HTTPSConnection
from typing import Any, NamedTuple

from benchmarks import objects
from benchmarks.objects import Json
from benchmarks.storage import BATCH, Storage
from benchmarks.usage import cpu_seconds
from kubekin._controlplane.kubeconfig import Access
from kubekin._errors import ApiError
from kubekin.testing import Cluster, ControlPlane

_COUNTED = re.compile(
    r'^apiserver_request_total\{.*resource="(?:widgets|configmaps|pods|events)".*'
    r'verb="(\w+)".*\} (\S+)$',
    re.MULTILINE,
)


class Collection(NamedTuple):
    """One kind's objects in one namespace."""

    plural: str
    namespace: str

    @property
    def path(self) -> str:
        root = "/apis/bench.kubekin.dev/v1" if self.plural == "widgets" else "/api/v1"
        return f"{root}/namespaces/{self.namespace}/{self.plural}"

    @property
    def folder(self) -> str:
        group = "bench.kubekin.dev/" if self.plural == "widgets" else ""
        return f"/registry/{group}{self.plural}/{self.namespace}"


class _Template(NamedTuple):
    name: str
    uid: str
    stored: bytes


class Stage:
    def __init__(self, plane: ControlPlane, storage: Storage) -> None:
        self.kubeconfig = plane.kubeconfig
        self.storage = storage
        self._plane = plane
        self._cluster = Cluster(plane)
        self._namespaces: set[str] = set()
        self._templates: dict[Collection, _Template] = {}
        self._own = Counter[str]()
        self._cluster.install_crds(objects.WIDGET_CRD)
        # No workload needs it, and its watches of everything would compete for the cores.
        plane._group.stop("controller-manager")
        self.version: str = self._cluster.request("GET", "/version")["gitVersion"]

    def request(self, method: str, path: str, body: Json | None = None) -> Any:
        """A request of the harness's own, which `requests` leaves out."""
        self._own["reads" if method == "GET" else "writes"] += 1
        return self._cluster.request(method, path, body)

    def items(self, collection: Collection) -> dict[str, Json]:
        found = self.request("GET", collection.path)["items"] or ()
        return {each["metadata"]["name"]: each for each in found}

    def requests(self) -> Counter[str]:
        """The contenders' `reads` and `writes` of objects so far, refusals included.

        Watches, discovery and OpenAPI are left out.
        """
        counts = Counter[str]()
        for verb, count in _COUNTED.findall(self._cluster.request("GET", "/metrics")):
            if verb != "WATCH":
                counts["reads" if verb in ("GET", "LIST") else "writes"] += int(float(count))
        counts.subtract(self._own)
        return counts

    def has(self, collection: Collection) -> bool:
        return collection in self._templates

    def load(self, collection: Collection, template: Json, count: int) -> None:
        """Store `count` copies of the template, over any earlier ones."""
        if not self.has(collection):
            self._templates[collection] = self._admit(collection, template)
        self.rewrite(collection, count, {})

    def rewrite(
        self, collection: Collection, count: int, edits: dict[str, str], *, rate: float = 0
    ) -> None:
        """Store the copies again with these marks replaced, at most `rate` a second if given."""
        started, revision = time.monotonic(), 0
        for first in range(0, count, BATCH):
            if rate:
                time.sleep(max(0, started + first / rate - time.monotonic()))
            numbers = range(first, min(count, first + BATCH))
            revision = self.storage.put(self._copy(collection, each, edits) for each in numbers)
        self._await_cache(collection, revision)

    def clear(self, collection: Collection) -> None:
        if revision := self.storage.clear(collection.folder):
            self._await_cache(collection, revision)

    def rest(self, patience: float = 10) -> None:
        """Wait until the servers have digested the set-up, so that no run pays for it."""
        servers = [program._process.pid for program in self._plane._group._programs.values()]
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            before = sum(map(cpu_seconds, servers))
            time.sleep(0.1)
            if sum(map(cpu_seconds, servers)) - before < 0.02:
                return

    @contextmanager
    def watch(self, collection: Collection) -> Iterator[HTTPResponse]:
        """The collection's changes from now on, a line each."""
        version = self.request("GET", f"{collection.path}?limit=1")["metadata"]["resourceVersion"]
        access = Access.read(self.kubeconfig)
        tls = ssl.create_default_context(cadata=access.ca.decode())
        host = access.url.removeprefix("https://")
        with closing(HTTPSConnection(host, context=tls, timeout=30)) as socket:
            path = f"{collection.path}?watch=true&resourceVersion={version}"
            socket.request("GET", path, headers={"Authorization": f"Bearer {access.token}"})
            yield socket.getresponse()

    def _admit(self, collection: Collection, template: Json) -> _Template:
        """Have the API server default and store the template, and take the stored form away."""
        if collection.namespace not in self._namespaces:
            self._namespaces.add(collection.namespace)
            namespace = {"metadata": {"name": collection.namespace}}
            self._cluster.request("POST", "/api/v1/namespaces", namespace)
        meta = self.request("POST", collection.path, template)["metadata"]
        if "status" in template:
            path = f"{collection.path}/{meta['name']}/status"
            self.request("PATCH", path, {"status": template["status"]})
        stored = self.storage.get(f"{collection.folder}/{meta['name']}")
        self.clear(collection)
        return _Template(meta["name"], meta["uid"], stored)

    def _copy(
        self, collection: Collection, number: int, edits: dict[str, str]
    ) -> tuple[str, bytes]:
        name, uid, stored = self._templates[collection]
        key = f"{collection.folder}/{name.replace(objects.SERIAL, objects.serial(number))}"
        own_uid = str(uuid.uuid5(uuid.NAMESPACE_URL, key))
        # The UID is hidden meanwhile, since its digits could spell a mark.
        parts = stored.split(uid.encode())
        for mark, value in (objects.marks(number) | edits).items():
            parts = [part.replace(mark.encode(), value.encode()) for part in parts]
        return key, own_uid.encode().join(parts)

    def _await_cache(self, collection: Collection, revision: int) -> None:
        """Wait until the API server's own cache has that revision."""
        query = f"resourceVersion={revision}&fieldSelector=metadata.name%3Dnone"
        deadline = time.monotonic() + 300
        while True:
            try:
                self.request("GET", f"{collection.path}?{query}")
            except ApiError as error:
                if error.status != 504 or time.monotonic() > deadline:
                    raise
            else:
                return


@contextmanager
def open_stage() -> Iterator[Stage]:
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane())
        yield Stage(plane, stack.enter_context(closing(Storage(plane))))
