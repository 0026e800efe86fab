"""Request paths, in which a name can only ever be a name."""

import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import quote, urlencode

from kubekin._errors import KubekinError
from kubekin._model.kinds import ApiResource


@lru_cache(maxsize=1024)
def group_path(api_version: str) -> str:
    group, slash, version = api_version.rpartition("/")
    prefix = f"/apis/{_segment(group, 'API group')}" if slash else "/api"
    return f"{prefix}/{_segment(version, 'API version')}"


@lru_cache(maxsize=1024)
def collection_path(resource: ApiResource, namespace: str, *, across: bool = False) -> str:
    """With `across`, an empty namespace means all of them. Cluster scope ignores the namespace."""
    path = group_path(resource.api_version)
    if resource.namespaced and (namespace or not across):
        path += f"/namespaces/{_segment(namespace, f'namespace for a {resource.kind}')}"
    return f"{path}/{_segment(resource.plural, 'plural')}"


def object_path(resource: ApiResource, namespace: str, name: str, subresource: str = "") -> str:
    path = f"{collection_path(resource, namespace)}/{_segment(name, 'name')}"
    return f"{path}/{_segment(subresource, 'subresource')}" if subresource else path


def raw_target(path: str, query: Mapping[str, str] | None) -> str:
    """A caller's own path, which may hold escapes and a query already."""
    if not path.startswith("/"):
        raise KubekinError(f"{path[:100]!r} is not an API path: start it with '/'")
    target = quote(path, safe="/%:@?&=,+")
    return f"{target}{'&' if '?' in target else '?'}{urlencode(query)}" if query else target


def with_query(path: str, **query: object) -> str:
    """Empty parameters are left out."""
    return f"{path}?{urlencode({name: value for name, value in query.items() if value})}"


@lru_cache(maxsize=1024)
def write_query(manager: str, dry_run: bool = False) -> str:
    return with_query("", fieldManager=manager, dryRun=dry_run and "All")


def apply_query(manager: str, force: bool, dry_run: bool) -> str:
    # An apply refuses unknown fields whatever this says. To validate it, the server would only
    # parse it a second time, looking for a repeated key.
    query = f"{write_query(manager, dry_run)}&fieldValidation=Ignore"
    return f"{query}&force=true" if force else query


_UNUSABLE = re.compile(r"[/\ud800-\udfff]")


def _segment(text: str, what: str) -> str:
    if not isinstance(text, str) or text in ("", ".", "..") or _UNUSABLE.search(text):
        raise KubekinError(
            f"{text!r:.100} is not a valid {what}: it must not be empty, '.' or '..', or hold '/'"
        )
    return quote(text, safe=":")
