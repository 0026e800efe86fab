"""Who takes part, how each is built, and the command that runs it."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.failure import Failure

HERE = Path(__file__).parent
OUT = HERE / ".out"
KUBEKIN = str(Path(sys.executable).with_name("kubekin"))

OURS, OURS_FULL = "kubekin", "kubekin-full"
GO, GO_PROJECTED = "controller-runtime", "controller-runtime-projected"
KOPF = "kopf"
ALL = (OURS, OURS_FULL, GO, GO_PROJECTED, KOPF)

_GO_SOURCE, _GO_PROGRAM = HERE / "controller-runtime", OUT / "controller-runtime"
KOPF_SOURCE, _KOPF_VENV = HERE / "kopf-peer", OUT / "kopf"


def command(contender: str, program: str, namespace: str) -> list[str]:
    """`program` is `widgets`, `census` or `fan_out`."""
    if contender in (GO, GO_PROJECTED):
        return [str(_GO_PROGRAM), program + contender.removeprefix(GO)]
    if contender == KOPF:
        kopf = [str(_KOPF_VENV / "bin/python"), "-m", "kopf", "run", "--standalone"]
        return [*kopf, "-n", namespace, str(KOPF_SOURCE / f"{program}.py")]
    target = str(HERE / "operators" / f"{program}.py")
    if program == "census":
        # A roll-up refuses `-n`; its own declarations name the namespace.
        return [KUBEKIN, "run", f"{target}:{'full' if contender == OURS_FULL else 'projected'}"]
    return [KUBEKIN, "run", target, "-n", namespace]


def build(contender: str) -> None:
    """Build a peer unless it is up to date. Raises `Failure` if it cannot be had."""
    if contender in (GO, GO_PROJECTED) and _stale(_GO_PROGRAM, list(_GO_SOURCE.iterdir())):
        if not shutil.which("go"):
            raise Failure("there is no 'go' on PATH")
        _step("building controller-runtime", "go", "build", "-C", _GO_SOURCE, "-o", _GO_PROGRAM)
        _GO_PROGRAM.touch()
    ready, pins = _KOPF_VENV / ".ready", KOPF_SOURCE / "requirements.txt"
    if contender == KOPF and _stale(ready, [pins]):
        _step("making kopf's environment", sys.executable, "-m", "venv", _KOPF_VENV)
        _step("installing kopf", _KOPF_VENV / "bin/pip", "install", "--quiet", "-r", pins)
        ready.touch()


def _stale(product: Path, sources: Sequence[Path]) -> bool:
    newest = max(each.stat().st_mtime for each in sources)
    return not product.exists() or product.stat().st_mtime < newest


def _step(doing: str, *arguments: str | Path) -> None:
    print(f"{doing} ...", file=sys.stderr)
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"{doing} failed: {' '.join(done.stderr.strip().splitlines()[-2:])}")
