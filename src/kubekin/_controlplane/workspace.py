"""A control plane's files, in a directory that may also hold somebody else's."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from kubekin._controlplane.kubeconfig import Access
from kubekin._controlplane.lock import DirectoryLock
from kubekin._errors import KubekinError

_MARK = "made-by-kubekin"


class AlreadyRunningError(KubekinError):
    """Another control plane holds the directory."""


class Workspace:
    """`kubeconfig`, and the folder `control-plane` with everything else.

    Only what is provably ours is ever removed: the names below in a folder that has our mark, and
    a kubeconfig that holds nothing but the CA in that folder.
    """

    def __init__(self, directory: Path | None) -> None:
        self.temporary = directory is None
        self.directory = (directory or Path(tempfile.mkdtemp(prefix="kubekin-"))).absolute()
        self.kubeconfig = self.directory / "kubeconfig"
        self.folder = self.directory / "control-plane"
        self.credentials = self.folder / "credentials"
        self.data = self.folder / "etcd"
        self.logs = self.folder / "logs"
        self.ca = self.credentials / "ca.crt"
        self.mark = self.folder / _MARK

    def claim(self) -> None:
        """Take the directory, and clear what a control plane that was killed left there."""
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            self._lock = DirectoryLock(self.directory)
            try:
                self._prepare()
            except BaseException:
                self._lock.close()
                raise
        except OSError as error:
            cause = "Not a directory" if isinstance(error, FileExistsError) else error.strerror
            raise KubekinError(
                f"cannot use {self.directory} for the control plane ({cause}): "
                "choose another directory"
            ) from error

    def _prepare(self) -> None:
        if not self._lock.acquire():
            raise AlreadyRunningError(f"a control plane already runs in {self.directory}")
        self.clear()
        for path in (self.kubeconfig, self.folder):
            if path.exists() or path.is_symlink():
                raise KubekinError(
                    f"{path} holds something that kubekin did not write: "
                    "move it, or choose another directory"
                )
        self.folder.mkdir(mode=0o700)
        self.mark.touch()
        for folder in (self.credentials, self.data, self.logs):
            folder.mkdir(mode=0o700)

    def reset_data(self) -> None:
        shutil.rmtree(self.data)
        self.data.mkdir(mode=0o700)

    def release(self) -> None:
        if self.temporary:
            shutil.rmtree(self.directory, ignore_errors=True)
        elif self._lock.guards(self.directory):
            self.clear()
        self._lock.close()

    def clear(self) -> None:
        """Remove our files. The caller holds the directory's lock."""
        if self.folder.is_symlink() or not self.mark.exists():
            return
        with suppress(OSError, KubekinError):
            ours = Access.read(self.kubeconfig).ca == self.ca.read_bytes()
            if ours and not self.kubeconfig.is_symlink():
                self.kubeconfig.unlink()
        for folder in (self.credentials, self.data, self.logs):
            shutil.rmtree(folder, ignore_errors=True)
        self.mark.unlink()
        with suppress(OSError):
            self.folder.rmdir()
