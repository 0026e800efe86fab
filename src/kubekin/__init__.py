"""Kubernetes operators as plain functions over related objects."""

from kubekin._errors import ApiError, KubekinError
from kubekin._model.kinds import Column, Kind, Resource, resource
from kubekin._model.struct import Struct

__all__ = ["ApiError", "Column", "Kind", "KubekinError", "Resource", "Struct", "resource"]
