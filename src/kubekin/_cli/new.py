"""`kubekin new`: a project with an operator, a sample, tests and a Dockerfile."""

import argparse
import re
import shlex
from pathlib import Path
from string import Template

from kubekin._cli.wheel import own_wheel
from kubekin._errors import KubekinError

_TEMPLATE = Path(__file__).with_name("template")
_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?")


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("name", metavar="NAME", help="the folder to make; it names the operator")
    given = parser.parse_args(argv).name
    folder = Path(given)
    name = folder.resolve().name
    if not given or not _NAME.fullmatch(name):
        near = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") if given else ""
        raise KubekinError(
            f"{name if given else ''!r} cannot name an operator: use at most 40 lower-case "
            f"letters, digits and dashes, as in {near or 'websites'!r}"
        )
    try:
        if folder.exists() and any(entry.name != ".git" for entry in folder.iterdir()):
            raise KubekinError(f"{folder} is not empty: choose another name")
        for path, content in _files(name).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
    except OSError as error:
        raise KubekinError(f"cannot make {error.filename or folder}: {error.strerror}") from None
    print(
        f"Made {folder}. The operator is in main.py. Next:\n\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  kubekin plan main.py -f sample.yaml    # what it would do\n"
        "  kubekin dev main.py -f sample.yaml     # run it; it reloads when you save\n"
        "  pytest                                 # needs: pip install pytest"
    )
    return 0


def _files(name: str) -> dict[str, bytes]:
    wheel_name, wheel = own_wheel()
    files = {f"vendor/{wheel_name}": wheel}
    for source in _TEMPLATE.rglob("*.in"):
        # Under their real names, these would act on kubekin's own source tree.
        path = source.relative_to(_TEMPLATE).as_posix().removesuffix(".in").replace("dot-", ".")
        text = Template(source.read_text("utf-8")).substitute(name=name, wheel=wheel_name)
        files[path] = text.encode()
    return files
