"""The objects that one round has made: reading them, and removing them for the next."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

from kubekin._controlplane import Cluster
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json
from kubekin.testing._relay.requests import Request
from kubekin.testing._sweep import finalize, tolerating

# CRDs serve every round, and reviews are not stored.
_LASTING_GROUPS = ("apiextensions.k8s.io", "authentication.k8s.io", "authorization.k8s.io")


class Place(NamedTuple):
    group: str
    resource: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.resource} {self.namespace}/{self.name}".replace(" /", " ")


class Slate:
    """Only what the server answered "created" for, in this round, is ever removed."""

    def __init__(self, admin: Cluster) -> None:
        self.uids: set[str] = set()  # of all that it has ever read
        self._admin = admin
        self._apis: dict[tuple[str, str], str] = {}
        self._made: set[Place] = set()

    def note(self, writes: Iterable[Request]) -> None:
        for write in writes:
            if write.code == 201 and not write.subresource and (place := _place(write)):
                self._made.add(place)
                self._apis.setdefault(place[:2], _api(write))

    def require_only_its_own(self, writes: Iterable[Request], who: str) -> None:
        for write in writes:
            place = _place(write)
            if place and write.code == 200 and write.name and not self._has(place):
                raise KubekinError(
                    f"{who} changed {place}, which no step made, so the rounds would not start "
                    "alike: make it in a step, or delete it first"
                )

    def read(self, *, events: bool = False) -> dict[Place, Json]:
        found = {}
        for (group, resource), api in self._apis.items():
            if resource == "events" and not events:
                continue
            listed = self._admin.request("GET", f"{api}/{resource}")
            named = {"apiVersion": listed["apiVersion"], "kind": listed["kind"][: -len("List")]}
            for item in listed["items"] or ():
                meta = item["metadata"]
                place = Place(group, resource, meta.get("namespace", ""), meta["name"])
                if place in self._made:
                    found[place] = named | item
                    self.uids.add(meta["uid"])
        return found

    def wipe(self) -> None:
        """Remove them all at once, whatever finalizers say."""
        while left := self.read(events=True):
            for place in sorted(left, key=lambda place: place.resource == "namespaces"):
                with tolerating(404, 409):
                    self._remove(place, left[place])

    def _has(self, place: Place) -> bool:
        return place in self._made or place.resource == "events"

    def _remove(self, place: Place, obj: Json) -> None:
        within = f"/namespaces/{place.namespace}" if place.namespace else ""
        path = f"{self._apis[place[:2]]}{within}/{place.resource}/{quote(place.name)}"
        request = self._admin.request
        if obj["metadata"].get("finalizers"):
            request("PATCH", path, {"metadata": {"finalizers": None}})
        if place[:2] == ("", "namespaces"):
            # With this first, the namespace controller leaves alone the next one of the same name.
            finalize(self._admin, place.name)
        request("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})

    def awaits_kubernetes(self, objects: dict[Place, Json]) -> bool:
        """Whether the garbage collector or the namespace controller has work left among them."""
        metas = {obj["metadata"]["uid"]: obj["metadata"] for obj in objects.values()}
        owners = {ref["uid"] for meta in metas.values() for ref in meta.get("ownerReferences", ())}

        def is_going(uid: str) -> bool:
            if uid not in metas:
                return uid in self.uids
            return "foregroundDeletion" in metas[uid].get("finalizers", ())

        for uid, meta in metas.items():
            if "deletionTimestamp" not in meta:
                if any(is_going(ref["uid"]) for ref in meta.get("ownerReferences", ())):
                    return True
            elif "orphan" in meta.get("finalizers", ()) or (is_going(uid) and uid not in owners):
                return True
        return any(
            place.resource == "namespaces" and "deletionTimestamp" in obj["metadata"]
            for place, obj in objects.items()
        )


def _api(request: Request) -> str:
    parts = request.path.split("/")
    return "/".join(parts[: 3 if parts[1] == "api" else 4])


def _place(write: Request) -> Place | None:
    group = write.path.split("/")[2] if write.path.startswith("/apis/") else ""
    if group in _LASTING_GROUPS:
        return None
    return Place(group, write.resource, write.namespace, write.name)
