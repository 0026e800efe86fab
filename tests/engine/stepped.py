"""An engine on the real server, whose events and requests move only when a test says so."""

import math
from collections import deque

import msgspec

from kubekin import ApiError
from kubekin._engine.engine import Engine
from kubekin._engine.timers import Clock
from kubekin._errors import UnreachableError
from kubekin._model.kinds import ApiResource

CONTENT_TYPES = {"apply": "application/apply-patch+yaml", "patch": "application/merge-patch+json"}


class SteppedClock(Clock):
    seconds = 0.0

    def monotonic(self):
        return self.seconds


def path_of(resource, namespace, *rest):
    root = "/apis" if "/" in resource.api_version else "/api"
    parts = [resource.api_version, "namespaces", namespace, resource.plural, *rest]
    return "/".join([root, *filter(None, parts)])


class Stepped:
    def __init__(self, cluster, operator, schemas):
        self.cluster = cluster
        self.clock = SteppedClock()
        self.engine = Engine(operator.name, list(operator._specs.values()), clock=self.clock)
        self.flights = []
        self.landed = []  # the writes that the server accepted
        self._seen, self._events = {}, {}
        for kind, state in self.engine.cache.kinds.items():
            plural = f"{kind.kind.lower()}s"
            resource = ApiResource(kind.api_version, kind.kind, plural, True, kind in schemas)
            self.engine.cache.resolved(kind, resource, schemas.get(kind))
            for source in state.sources:
                self.relist(source)
        self.sources = sorted(self._events, key=lambda source: (source.kind.kind, source.namespace))
        self.engine.activate()

    def relist(self, source):
        source.list_started()
        version, self._seen[source] = self._list(source)
        self._events[source] = deque()
        for obj in self._seen[source].values():
            source.list_item(msgspec.json.encode(obj))
        source.list_finished(version)

    def notice(self, kind=None):
        """Queue, as a watch would, what has changed on the server."""
        for source in self.sources:
            if kind in (None, source.kind):
                version, now = self._list(source)
                before, self._seen[source] = self._seen[source], now
                changed = [obj for uid, obj in now.items() if before.get(uid) != obj]
                changed.sort(key=lambda obj: int(obj["metadata"]["resourceVersion"]))
                names = {obj["metadata"]["name"] for obj in changed}
                self._events[source].extend((source.changed, obj) for obj in changed)
                for uid, obj in before.items():
                    if uid not in now and obj["metadata"]["name"] not in names:
                        last = {"metadata": {**obj["metadata"], "resourceVersion": version}}
                        self._events[source].append((source.deleted, last))

    def deliver(self, source, most=math.inf):
        events, count = self._events[source], 0
        while events and count < most:
            receive, obj = events.popleft()
            receive(msgspec.json.encode(obj))
            count += 1
        return count

    def think(self):
        while request := self.engine.advance(math.inf):
            self.flights.append(request)

    def send(self, place=0, *, lose_answer=False):
        request = self.flights.pop(place % len(self.flights))
        result = self._perform(request)
        if request.writes and isinstance(result, bytes):
            self.landed.append(request)
            self.notice(request.target.view.kind)
        self.engine.ledger.finish(request, UnreachableError("lost") if lose_answer else result)

    def settle(self):
        """Run until nothing lands any more, with every timer rung."""
        for _ in range(30):
            before = len(self.landed)
            self.notice()
            delivered = sum(self.deliver(source) for source in self.sources)
            self.clock.seconds += 400
            self.think()
            for _ in range(500):
                if self.flights:
                    self.send()
                    self.think()
            assert not self.flights, "requests never end"
            if not delivered and len(self.landed) == before:
                return
        raise AssertionError("it never settles")

    def _list(self, source):
        params = {"labelSelector": str(source.labels)}
        found = self.cluster.request(
            "GET", path_of(source.resource, source.namespace), params=params
        )
        objects = {obj["metadata"]["uid"]: obj for obj in found["items"]}
        return found["metadata"]["resourceVersion"], objects

    def _perform(self, request):
        path = path_of(request.resource, *request.key, request.subresource)
        try:
            if request.verb == "get":
                answer = self.cluster.request("GET", path)
            elif request.verb == "delete":
                answer = self.cluster.request("DELETE", path, {"preconditions": request.body})
            else:
                force = {"force": "true"} if request.verb == "apply" else {}
                answer = self.cluster.request(
                    "PATCH",
                    path,
                    request.body,
                    params={"fieldManager": request.manager, **force},
                    headers={"Content-Type": CONTENT_TYPES[request.verb]},
                )
        except ApiError as error:
            return None if (request.verb, error.status) == ("get", 404) else error
        return msgspec.json.encode(answer)
