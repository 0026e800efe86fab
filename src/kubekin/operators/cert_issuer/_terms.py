"""What a CertIssuer asks for, checked and parsed."""

import math
import re
from datetime import timedelta
from typing import NamedTuple

from kubekin.operators.cert_issuer._models import CertIssuer

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)")
_LONGEST_DURATION = 2**63 / 1e9  # Go's own limit: about 292 years
_LONGEST_NAME = 253


class InvalidError(Exception):
    """What a person must mend before anything can be issued. It never quotes a key."""


class Terms(NamedTuple):
    names: list[str]
    duration: timedelta
    renew_before: timedelta


def terms_of(issuer: CertIssuer) -> Terms:
    spec = issuer.spec
    if len(f"{issuer.metadata.name}-tls") > _LONGEST_NAME:
        raise InvalidError("the name is too long for its Secrets: use at most 249 characters")
    domain = spec.domain_name
    is_dns = re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", domain, re.IGNORECASE | re.ASCII)
    if not is_dns or len(f"*.{domain}") > _LONGEST_NAME:
        raise InvalidError("spec.domainName must be a DNS name such as example.com")
    duration = _seconds(spec.duration, "spec.duration")
    renew_before = _seconds(spec.renew_before, "spec.renewBefore")
    if renew_before >= duration:
        raise InvalidError(
            f"spec.renewBefore ({spec.renew_before}) must be shorter than "
            f"spec.duration ({spec.duration})"
        )
    return Terms(
        names=[domain.lower(), f"*.{domain.lower()}"],
        duration=timedelta(seconds=math.ceil(duration)),  # a certificate counts whole seconds
        renew_before=timedelta(seconds=renew_before),
    )


def _seconds(text: str, field: str) -> float:
    text = text.removeprefix("+").replace("\N{GREEK SMALL LETTER MU}", "\N{MICRO SIGN}")
    if len(text) <= 64 and re.fullmatch(f"0|(?:{_PART.pattern})+", text):
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in _PART.findall(text))
        if seconds <= _LONGEST_DURATION:
            return seconds
    raise InvalidError(f"{field} must be a duration such as 720h or 1h30m, under 292 years")
