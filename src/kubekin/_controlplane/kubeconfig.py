"""The kubeconfigs that the control plane hands out: one server, one CA, one token."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import yaml

from kubekin._errors import KubekinError

_NAME = "kubekin"


@dataclass(frozen=True, slots=True)
class Access:
    url: str
    ca: bytes = field(repr=False)
    token: str = field(repr=False)

    def write(self, path: Path) -> Path:
        ca = base64.b64encode(self.ca).decode()
        server = {"server": self.url, "certificate-authority-data": ca}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": _NAME, "cluster": server}],
            "users": [{"name": _NAME, "user": {"token": self.token}}],
            "contexts": [{"name": _NAME, "context": {"cluster": _NAME, "user": _NAME}}],
            "current-context": _NAME,
        }
        return write_private(path, yaml.safe_dump(config, sort_keys=False).encode())

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            config = yaml.safe_load(path.read_bytes())
            [server], [user] = config["clusters"], config["users"]
            ca = base64.b64decode(server["cluster"]["certificate-authority-data"])
            return cls(server["cluster"]["server"], ca, user["user"]["token"])
        except OSError as error:
            raise KubekinError(f"cannot read {path}: {error.strerror}") from error
        except (yaml.YAMLError, LookupError, TypeError, ValueError):
            # The parser's own message may quote a token.
            raise KubekinError(
                f"{path} is not a kubeconfig of the embedded control plane: "
                "it must hold one cluster with its CA, and one user with a token"
            ) from None


def write_private(path: Path, content: bytes) -> Path:
    """Make a new file that only its owner can ever have read."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
    return path
