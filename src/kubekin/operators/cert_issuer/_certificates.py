"""X.509: a CA, and the leaves that it signs. Nothing here knows of Kubernetes."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kubekin.operators.cert_issuer._terms import Terms

_NEVER = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # how RFC 5280 says "no expiry"


@dataclass(frozen=True, repr=False)
class KeyPair:
    """A certificate and its private key."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def load(cls, data: dict[str, bytes], name: str) -> Self | None:
        """From `<name>.crt` and `<name>.key`; None unless both are sound and belong together."""
        try:
            certificate = x509.load_pem_x509_certificate(data[f"{name}.crt"])
            key = serialization.load_pem_private_key(data[f"{name}.key"], password=None)
            paired = certificate.public_key() == key.public_key()
        except (KeyError, ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion):
            return None
        if paired and isinstance(key, ec.EllipticCurvePrivateKey):
            return cls(certificate, key)
        return None

    def dump(self, name: str) -> dict[str, bytes]:
        pem = serialization.Encoding.PEM
        key = self.key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return {f"{name}.crt": self.certificate.public_bytes(pem), f"{name}.key": key}


def new_ca(name: str, now: datetime) -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"{name[:61]} CA")])
    draft = (
        _draft(key, now, _NEVER, is_ca=True)
        .subject_name(subject)
        .issuer_name(subject)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
    return KeyPair(draft.sign(key, hashes.SHA256()), key)


def new_leaf(ca: KeyPair, terms: Terms, now: datetime) -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca.key.public_key())
    draft = (
        _draft(key, now, now + terms.duration, is_ca=False)
        # A common name holds only 64 characters, and clients go by the alternative names.
        .subject_name(x509.Name([]))
        .issuer_name(ca.certificate.subject)
        .add_extension(_names(terms), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(signer, critical=False)
    )
    return KeyPair(draft.sign(ca.key, hashes.SHA256()), key)


def meets(leaf: KeyPair, ca: KeyPair, terms: Terms) -> bool:
    """Whether this CA signed the leaf, for these names and this duration."""
    certificate = leaf.certificate
    try:
        certificate.verify_directly_issued_by(ca.certificate)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
        return False
    lifetime = certificate.not_valid_after_utc - certificate.not_valid_before_utc
    return names == _names(terms) and lifetime == terms.duration


def renewal_time(leaf: KeyPair, terms: Terms) -> datetime:
    # Its times are whole seconds, so a successor made within the same second would be due too.
    earliest = leaf.certificate.not_valid_before_utc + timedelta(seconds=1)
    return max(leaf.certificate.not_valid_after_utc - terms.renew_before, earliest)


def _names(terms: Terms) -> x509.SubjectAlternativeName:
    return x509.SubjectAlternativeName([x509.DNSName(name) for name in terms.names])


def _draft(
    key: ec.EllipticCurvePrivateKey, start: datetime, end: datetime, *, is_ca: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=not is_ca,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(end)
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
    )
