"""The parts of `meta/v1` that kubekin itself relies on."""

import re
from datetime import datetime
from typing import Literal

from kubekin._model.struct import Struct

SYSTEM_METADATA = (
    "selfLink",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
)
_PART = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
SUBDOMAIN = re.compile(rf"{_PART}(\.{_PART})*")  # the form of most objects' names


class OwnerReference(Struct, omit_defaults=True, gc=False):
    """An object whose deletion lets the garbage collector delete this one."""

    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class ObjectMeta(Struct, omit_defaults=True):
    """An object's identity, labels and annotations.

    `resourceVersion` and `managedFields` are left out: they change with every write, and would
    wake every reader. So are `generateName`, `deletionGracePeriodSeconds` and `selfLink`, which
    would cost memory in every cached object. For a generated name, give `Client.create` a dict.
    """

    name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[OwnerReference] | None = None
    finalizers: list[str] | None = None


class Condition(Struct, omit_defaults=True):
    """One aspect of an object's state."""

    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str | None = None
    message: str | None = None
    observed_generation: int | None = None
    last_transition_time: datetime | None = None


class LabelSelectorRequirement(Struct, omit_defaults=True):
    """A test of one label: `In`, `NotIn`, `Exists` or `DoesNotExist`."""

    key: str
    operator: str
    values: list[str] | None = None


class LabelSelector(Struct, omit_defaults=True):
    """Tests of labels that must all pass. An empty selector matches everything."""

    match_labels: dict[str, str] | None = None
    match_expressions: list[LabelSelectorRequirement] | None = None
