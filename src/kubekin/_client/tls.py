"""TLS contexts that trust what kubectl trusts."""

import os
import re
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from kubekin._errors import KubekinError

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")


def tls_context(
    *, authority: bytes | None, insecure: bool, certificate: bytes | None, key: bytes | None
) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 it demands key identifiers, which many
    # cluster CAs lack.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    context.set_alpn_protocols(["http/1.1"])
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority is None:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=_certificates(authority).decode())
        except (ssl.SSLError, ValueError):
            raise KubekinError(
                "certificate-authority holds no valid PEM certificate; fetch the cluster's CA again"
            ) from None
    if certificate is not None:
        try:
            with _readable_once(_certificates(certificate) + b"\n" + (key or b"")) as path:
                context.load_cert_chain(path, password=_refuse_password)
        except ssl.SSLError as error:
            raise KubekinError(
                f"client-certificate and client-key are not a usable PEM pair "
                f"({error.reason or 'unreadable'}); fetch them again"
            ) from None
    return context


def _certificates(pem: bytes) -> bytes:
    return b"\n".join(_CERTIFICATE.findall(pem))


def _refuse_password() -> bytes:
    raise KubekinError("client-key is encrypted; decrypt it, or use an exec plugin")


@contextmanager
def _readable_once(content: bytes) -> Iterator[str]:
    """`ssl` loads keys only from a path. On Linux that path is memory, never the disk."""
    if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        with open(os.memfd_create("kubekin"), "wb") as memory:
            memory.write(content)
            memory.flush()
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.TemporaryDirectory() as private:
            path = os.path.join(private, "pair.pem")
            with open(path, "wb") as file:
                file.write(content)
            yield path
