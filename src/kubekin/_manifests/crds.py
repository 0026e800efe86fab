"""The CustomResourceDefinition of a model."""

import re

from kubekin._errors import KubekinError
from kubekin._manifests.structural import structural_schema
from kubekin._model.kinds import Column, Json, ModelInfo, Resource, info_of

_LABEL = re.compile(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?")
_DOMAIN = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)+")
_PROTECTED_GROUP = re.compile(r"(.*\.)?(k8s|kubernetes)\.io")
_COLUMN_TYPES = ("string", "integer", "number", "boolean", "date")
_READY = Column("Ready", '.status.conditions[?(@.type=="Ready")].status')
_AGE = Column("Age", ".metadata.creationTimestamp", type="date")


def crd_for(model: type[Resource]) -> Json:
    """A CRD that serves the model's kind, and accepts only objects that decode in the model."""
    info = info_of(model)
    group, _, version = info.kind.api_version.rpartition("/")
    _check_names(model.__name__, info, group, version)
    schema = structural_schema(model)

    metadata: Json = {"name": f"{info.plural}.{group}"}
    if _PROTECTED_GROUP.fullmatch(group):
        metadata["annotations"] = {"api-approved.kubernetes.io": "unapproved, made from a model"}
    names: Json = {
        "kind": info.kind.kind,
        "listKind": f"{info.kind.kind}List",
        "plural": info.plural,
        "singular": info.kind.kind.lower(),
    }
    if info.short_names:
        names["shortNames"] = list(info.short_names)
    served: Json = {"name": version, "served": True, "storage": True}
    if info.status_subresource:
        served["subresources"] = {"status": {}}
    served["additionalPrinterColumns"] = _columns(model.__name__, info, schema)
    served["schema"] = {"openAPIV3Schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": {
            "group": group,
            "names": names,
            "scope": "Namespaced" if info.namespaced else "Cluster",
            "versions": [served],
        },
    }


def _check_names(model: str, info: ModelInfo, group: str, version: str) -> None:
    if not _DOMAIN.fullmatch(group):
        raise KubekinError(
            f"{model} is in {info.kind.api_version!r}, but a CRD's group must be a domain with a"
            f" dot: write it as 'example.com/{version}'"
        )
    labels = [("version", version), ("plural", info.plural)]
    labels += [("short name", name) for name in info.short_names]
    for what, name in labels:
        if not _LABEL.fullmatch(name):
            raise KubekinError(
                f"{model} has the {what} {name!r}: use at most 63 lower-case letters, digits and"
                " inner hyphens, with a letter first"
            )
    if not _LABEL.fullmatch(kind := info.kind.kind.lower()) or len(f"{kind}list") > 63:
        raise KubekinError(
            f"{model} has the kind {info.kind.kind!r}: use at most 59 letters and digits"
        )
    if len(f"{info.plural}.{group}") > 253:
        raise KubekinError(f"{model}'s plural and group pass 253 characters: shorten them")


def _columns(model: str, info: ModelInfo, schema: Json) -> list[Json]:
    columns = list(info.columns)
    status = schema["properties"].get("status", {})
    if not columns and "conditions" in status.get("properties", ()):
        columns.append(_READY)
    if all(column.name.lower() != "age" for column in columns):
        columns.append(_AGE)
    for column in columns:
        if not (column.name and column.json_path.startswith(".") and column.type in _COLUMN_TYPES):
            raise KubekinError(
                f"{model} has {column}: a column needs a name, a path such as '.spec.size', and"
                f" one of the types {', '.join(_COLUMN_TYPES)}"
            )
    return [
        {"name": column.name, "type": column.type, "jsonPath": column.json_path}
        | ({"priority": 1} if column.wide else {})
        for column in columns
    ]
