"""A script that installs conda packages: `download.py STAGING PREFIX CHANNEL SPEC...`.

It fills STAGING/prefix with files that are right once that folder is renamed to PREFIX. On a
failure it prints the cause as one line on standard output. It gives up when standard input closes.
"""

import asyncio
import os
import platform
import signal
import sys
import threading
from pathlib import Path

import rattler
from rattler.exceptions import SolverError


async def download(staging: Path, prefix: Path, channel: str, specs: list[str]) -> None:
    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=staging / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        staging / "prefix",
        cache_dir=staging / "packages",
        alternative_target_prefix=prefix,
        execute_link_scripts=False,
        show_progress=True,
    )


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(1)


def main(staging: str, prefix: str, channel: str, *specs: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        asyncio.run(download(Path(staging), Path(prefix), channel, list(specs)))
    except SolverError:
        system = f"{platform.system()} on {platform.machine()}"
        print(f"{channel} has no build of {', '.join(specs)} for {system}", flush=True)
    except Exception as error:  # rattler's errors share no base class.
        cause = " ".join(str(error).split())[:400]
        print(f"cannot download the control plane from {channel} ({cause})", flush=True)
    else:
        return 0
    return 1


if __name__ == "__main__":
    # rattler's threads can crash an interpreter that is shutting down.
    os._exit(main(*sys.argv[1:]))
