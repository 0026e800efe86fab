"""A lock on a directory, which the kernel frees however its holder ends."""

import os
from pathlib import Path


class DirectoryLock:
    """A child process that inherits `fd` keeps the lock if this process dies."""

    def __init__(self, directory: Path) -> None:
        self.fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)

    def acquire(self, *, wait: bool = False) -> bool:
        import fcntl  # Windows lacks it, and must get as far as the message that says so.

        try:
            fcntl.flock(self.fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True

    def guards(self, directory: Path) -> bool:
        """False once the directory has been deleted, even if another has taken its name."""
        try:
            return os.path.samestat(os.fstat(self.fd), directory.stat())
        except OSError:
            return False

    def close(self) -> None:
        import fcntl

        fcntl.flock(self.fd, fcntl.LOCK_UN)  # Closing is not enough after a fork.
        os.close(self.fd)
