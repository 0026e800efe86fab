"""What a running process has used, read from outside it. Linux only."""

import re
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """User and system time of all threads. /proc gives it only in hundredths."""
    return time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid(3) computes


def peak_mib(pid: int) -> float:
    """Peak RSS since `exec`. `ru_maxrss` would start at that of the process that forked it."""
    [kib] = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) / 1024
