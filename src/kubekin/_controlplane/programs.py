"""Where etcd and the Kubernetes programs come from."""

import os
import platform
import shutil
import subprocess
import sys
import warnings
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from kubekin._controlplane.lock import DirectoryLock
from kubekin._errors import KubekinError

KUBERNETES = "1.34.3"
ETCD = "3.4.16"
PACKAGES = (f"kubernetes-server=={KUBERNETES}", f"kubernetes-client=={KUBERNETES}", f"etcd=={ETCD}")
CHANNEL = "conda-forge"

_SERVERS = ("etcd", "kube-apiserver", "kube-controller-manager")
_KEPT = (*_SERVERS, "kubectl", "etcdctl")
_MEND = "set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kube-controller-manager"


class Programs(NamedTuple):
    etcd: Path
    apiserver: Path
    controller_manager: Path | None
    kubectl: Path | None


def find_programs() -> Programs:
    """The programs in `KUBEBUILDER_ASSETS`, else on `PATH`, else in the cache, fetched once."""
    if os.name != "posix":
        raise KubekinError(
            "the embedded control plane does not run on Windows, even with KUBEBUILDER_ASSETS: "
            "use WSL"
        )
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        return _from_assets(assets)
    return _complete(None) or _from_cache()


def cache_prefix() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not home.is_absolute():
        home = Path.home() / ".cache"
    system = f"{sys.platform}-{platform.machine()}"
    return home / "kubekin" / f"kubernetes-{KUBERNETES}-etcd-{ETCD}-{system}"


def _which(name: str, folder: str | Path | None = None) -> Path | None:
    found = shutil.which(name if folder is None else Path(folder).absolute() / name)
    return Path(found).absolute() if found else None


def _complete(folder: Path | None) -> Programs | None:
    etcd, apiserver, manager = (_which(name, folder) for name in _SERVERS)
    if etcd and apiserver and manager:
        return Programs(etcd, apiserver, manager, _which("kubectl", folder))
    return None


def _from_assets(folder: str) -> Programs:
    etcd, apiserver, manager = (_which(name, folder) for name in _SERVERS)
    if etcd is None or apiserver is None:
        raise KubekinError(
            f"KUBEBUILDER_ASSETS is {folder}, which has no executable "
            f"{'kube-apiserver' if etcd else 'etcd'}: correct it, or unset it to have the "
            "programs downloaded"
        )
    manager = manager or _which("kube-controller-manager")
    if manager is None:
        warnings.warn(
            f"KUBEBUILDER_ASSETS is {folder}, which has no kube-controller-manager, so deleting "
            "an owner or a namespace will not delete what it holds: add the program there, or "
            "unset the variable to have the programs downloaded",
            stacklevel=2,
        )
    return Programs(etcd, apiserver, manager, _which("kubectl", folder) or _which("kubectl"))


def _from_cache() -> Programs:
    prefix = cache_prefix()
    if programs := _complete(prefix / "bin"):
        return programs
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with closing(DirectoryLock(prefix.parent)) as lock:
            if not lock.acquire():
                print("Waiting for another download of the control plane.", file=sys.stderr)
                lock.acquire(wait=True)
            if not _complete(prefix / "bin"):
                _install(prefix, lock)
    except OSError as error:
        raise KubekinError(
            f"cannot store the control plane in {prefix.parent} ({error.strerror}): "
            f"set XDG_CACHE_HOME to another folder, or {_MEND}"
        ) from error
    if programs := _complete(prefix / "bin"):
        return programs
    raise KubekinError(f"the programs in {prefix / 'bin'} cannot be executed: {_MEND}")


def _install(prefix: Path, lock: DirectoryLock) -> None:
    """Build the prefix beside its place and rename it, so that it is whole or absent."""
    staging = prefix.with_name("partial")
    shutil.rmtree(staging, ignore_errors=True)
    print(
        f"Downloading Kubernetes {KUBERNETES} and etcd {ETCD} from {CHANNEL} "
        f"into {prefix.parent} (about 160 MB, once).",
        file=sys.stderr,
        flush=True,
    )
    try:
        staging.mkdir()
        # A process of its own can be interrupted, and works under a running event loop.
        script = Path(__file__).with_name("download.py")
        with subprocess.Popen(
            [sys.executable, "-P", script, staging, prefix, CHANNEL, *PACKAGES],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            pass_fds=[lock.fd],
        ) as download:
            assert download.stdout is not None
            try:
                cause = download.stdout.read().strip()
            except BaseException:
                download.kill()
                raise
            finally:
                status = download.wait()
        if status != 0:
            cause = cause or f"the download ended with status {status}"
            raise KubekinError(f"{cause}: {_MEND}")
        for program in (staging / "prefix" / "bin").iterdir():
            if program.name not in _KEPT:
                program.unlink()
        shutil.rmtree(prefix, ignore_errors=True)
        (staging / "prefix").rename(prefix)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
