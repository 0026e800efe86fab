"""A script that kills its process group once its parent has gone: `keeper.py PARENT [FOLDER]`.

Linux's parent-death signal is no substitute: it fires when the starting *thread* ends.
"""

import os
import select
import shutil
import signal
import sys
import time


def main(parent: str, *folders: str) -> None:
    # The pipe closes at once, unless a fork of the parent holds it open too.
    while os.getppid() == int(parent) and not select.select([sys.stdin], [], [], 0.5)[0]:
        pass
    group = os.getpgrp()
    if os.fork():
        time.sleep(60)  # While the leader lives, no stranger can get the group's number.
        return
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    for folder in folders:
        for _ in range(20):  # A dying program may still make a file.
            time.sleep(0.05)
            shutil.rmtree(folder, ignore_errors=True)
            if not os.path.exists(folder):
                break


if __name__ == "__main__":
    main(*sys.argv[1:])
