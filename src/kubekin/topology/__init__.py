"""A graph of related objects, with Gateway API's links and policy attachment."""

from kubekin.topology._acceptance import Acceptance
from kubekin.topology._declarations import Link, PolicyKind, Sections
from kubekin.topology._effective import EffectivePolicy
from kubekin.topology._graph import Graph
from kubekin.topology._linker import Unresolved
from kubekin.topology._locator import Locator
from kubekin.topology._status import AncestorStatus
from kubekin.topology._subgraph import Subgraph
from kubekin.topology._topology import Topology

__all__ = [
    "Acceptance",
    "AncestorStatus",
    "EffectivePolicy",
    "Graph",
    "Link",
    "Locator",
    "PolicyKind",
    "Sections",
    "Subgraph",
    "Topology",
    "Unresolved",
]
