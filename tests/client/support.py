import asyncio
import base64
import json
import ssl
import subprocess
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubekin import Kind
from kubekin._model.kinds import ApiResource

PEM = serialization.Encoding.PEM
CONFIG_MAP = Kind("v1", "ConfigMap")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
CONFIG_MAPS = ApiResource("v1", "ConfigMap", "configmaps", True, False)
SECRETS = ApiResource("v1", "Secret", "secrets", True, False)


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def things_crd(group):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": CRD.api_version,
        "kind": CRD.kind,
        "metadata": {"name": f"things.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": "Thing", "plural": "things"},
            "scope": "Namespaced",
            "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def things(group):
    return ApiResource(f"{group}/v1", "Thing", "things", True, True)


def b64(data):
    return base64.b64encode(data).decode()


def write_kubeconfig(path, cluster, user=None, **context):
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "x",
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user or {}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u", **context}}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return str(path)


def kubectl(plane, *arguments):
    done = subprocess.run([plane.kubectl, *arguments, "-ojson"], capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


async def who_am_i(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return json.loads(await client.request("POST", path, body=b"{}"))["status"]["userInfo"]


async def until(check, seconds=30):
    async with asyncio.timeout(seconds):
        while not check():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def pipe(reader, writer):
    with closing(writer), suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)


def bare_certificate(name, issuer=None):
    """With neither key identifiers nor key usages, as older installers made them."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    signer, signer_key = (issuer[0].subject, issuer[1]) if issuer else (subject, key)
    host = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    now = datetime.now(UTC)
    draft = x509.CertificateBuilder(
        signer, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    ).add_extension(host if issuer else x509.BasicConstraints(True, None), critical=False)
    return draft.sign(signer_key, hashes.SHA256()), key


def bare_tls(tmp_path):
    """A server's context for 127.0.0.1, and the PEM of its CA."""
    authority = bare_certificate("ca")
    certificate, key = bare_certificate("localhost", authority)
    private = key.private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "pair").write_bytes(certificate.public_bytes(PEM) + private)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(tmp_path / "pair")
    return serving, authority[0].public_bytes(PEM)
