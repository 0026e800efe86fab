"""Watches of kinds that a controller learns at run time."""

from typing import TYPE_CHECKING

from kubekin._cache.entry import Keep
from kubekin._cache.view import Filter
from kubekin._engine.reads import Dependent
from kubekin._model.kinds import Model

if TYPE_CHECKING:
    from kubekin._engine.controller import Controller


class DynamicWatch(Dependent):
    """Each run that uses it reads it, so it ends with its last reader."""

    __slots__ = ("controller", "model", "view")

    def __init__(self, controller: "Controller", model: Model, keep: Keep) -> None:
        super().__init__()
        engine = controller.engine
        self.controller = controller
        self.model = model
        self.view = engine.cache.view(model, [Filter(engine.limits.namespaces, keep=keep)])
        engine.use(self.view, controller)

    def abandoned(self) -> None:
        engine = self.controller.engine
        if self not in engine.reads.readers:
            del self.controller.dynamic[self.model]
            engine.disuse(self.view, self.controller)
