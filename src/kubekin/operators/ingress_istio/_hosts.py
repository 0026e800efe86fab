"""Which Ingresses are served, the hosts that they use, and what a host's objects are called."""

import hashlib

from kubekin import Reader, derived, index
from kubekin.models.networking_v1 import IngressClass
from kubekin.operators.ingress_istio._inputs import Ingress

CONTROLLER = "kubekin.dev/istio"
ANY_HOST = "*"

_CLASS = "kubernetes.io/ingress.class"
_IS_DEFAULT = "ingressclass.kubernetes.io/is-default-class"


@index(Ingress)
def hosts(ingress: Ingress) -> list[str]:
    """The hosts that an Ingress uses."""
    return [rule.host or ANY_HOST for rule in ingress.spec.rules or ()] or [ANY_HOST]


def served_ingresses(ctx: Reader, host: str) -> list[Ingress]:
    """The Ingresses of our classes that use a host, oldest first."""
    return sorted((each for each in ctx.lookup(hosts, host) if _is_served(ctx, each)), key=_age)


def object_name(host: str) -> str:
    slug = "any" if host == ANY_HOST else host.replace("*", "wildcard").replace(".", "-")
    return f"{slug[:52]}-{short_hash(host)}"


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _is_served(ctx: Reader, ingress: Ingress) -> bool:
    if ingress.metadata.deletion_timestamp is not None:
        return False
    name = ingress.metadata.annotations.get(_CLASS, ingress.spec.ingress_class_name)
    return _default_is_ours(ctx) if name is None else _class_is_ours(ctx, name)


@derived
def _class_is_ours(ctx: Reader, name: str) -> bool:
    found = ctx.get(IngressClass, name)
    return found is not None and found.spec.controller == CONTROLLER


@derived
def _default_is_ours(ctx: Reader) -> bool:
    defaults = [
        c for c in ctx.list(IngressClass) if c.metadata.annotations.get(_IS_DEFAULT) == "true"
    ]
    # They are listed by name, and `max` keeps the first of equals.
    return bool(defaults) and max(defaults, key=_created).spec.controller == CONTROLLER


def _age(ingress: Ingress) -> tuple[float, str]:
    return _created(ingress), f"{ingress.metadata.namespace}/{ingress.metadata.name}"


def _created(obj: Ingress | IngressClass) -> float:
    created = obj.metadata.creation_timestamp
    return created.timestamp() if created else 0.0
