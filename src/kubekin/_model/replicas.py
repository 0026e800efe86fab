"""What each replica reports of an object that it loads. This is a format: see docs/replicas.md."""

import re
from functools import cache

import msgspec

from kubekin._errors import KubekinError
from kubekin._model.kinds import Column, Kind, Resource, resource
from kubekin._model.struct import Struct


class ReplicaError(Struct):
    """One reason why a replica could not load an object."""

    type: str | None = None
    message: str = ""


class ReplicaStatus(Struct):
    """How one replica fared with the generation that it last processed."""

    id: str = ""
    operations: list[str] | None = None
    observed_generation: int | None = None
    errors: list[ReplicaError] | None = None


def uid_field(subject: Kind) -> str:
    """`configUID` for a Config, `dnsPolicyUID` for a DNSPolicy."""
    word = subject.kind.replace("-", "")
    return re.sub(r"^[A-Z]+?(?=[A-Z][a-z]|[a-z0-9]|$)", lambda m: m[0].lower(), word) + "UID"


@cache
def status_model_for(subject: Kind) -> type[Resource]:
    if "." not in subject.group or subject.group.endswith(".k8s.io"):
        raise KubekinError(
            f"{subject} cannot be loaded: replicas report in a CRD of the subject's group, and in "
            "its status.byPod; load a kind of your own, and read this one from there"
        )

    class Report(ReplicaStatus):
        subject_uid: str = msgspec.field(default="", name=uid_field(subject))

    class PodStatus(Resource):
        """How one replica fared with one object."""

        status: Report | None = None

    PodStatus.__name__ = f"{subject.kind}PodStatus"
    columns = [
        Column("Replica", ".status.id"),
        Column("Generation", ".status.observedGeneration", type="integer"),
        Column("Error", ".status.errors[0].message"),
    ]
    define = resource(subject.api_version, define=True, columns=columns, status_subresource=False)
    return define(PodStatus)
