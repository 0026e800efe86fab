"""Feeds an engine by hand, for what needs no server: reads, indexes and derived functions."""

import itertools
import math

import msgspec

from kubekin._engine.engine import Engine
from kubekin._model.kinds import ApiResource, kind_of
from kubekin._model.wire import to_wire


class Driver:
    def __init__(self, operator):
        self.engine = Engine(operator.name, list(operator._specs.values()))
        self._versions = itertools.count(1)
        for kind, state in self.engine.cache.kinds.items():
            resource = ApiResource(kind.api_version, kind.kind, "plural", True, True)
            self.engine.cache.resolved(kind, resource, None)
            for source in state.sources:
                source.list_started()
                source.list_finished("0")
        self.engine.activate()
        self.run()

    def put(self, model, name, *, namespace="one", labels=None, **content):
        metadata = {"name": name, "namespace": namespace, "uid": f"{namespace}/{name}"}
        metadata |= {"labels": labels or {}, "resourceVersion": str(next(self._versions))}
        self._send(model, "changed", {"metadata": metadata, **to_wire(content)})

    def delete(self, model, name, *, namespace="one"):
        metadata = {
            "name": name,
            "namespace": namespace,
            "resourceVersion": str(next(self._versions)),
        }
        self._send(model, "deleted", {"metadata": metadata})

    def run(self):
        assert self.engine.advance(math.inf) is None

    def _send(self, model, what, document):
        for source in self.engine.cache.kinds[kind_of(model)].sources:
            getattr(source, what)(msgspec.json.encode(document))
