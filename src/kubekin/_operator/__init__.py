"""What an author registers functions with."""

from kubekin._operator.handles import Effect, Load
from kubekin._operator.operator import Operator, defined_models

__all__ = ["Effect", "Load", "Operator", "defined_models"]
