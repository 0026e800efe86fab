"""Fails if the work tree's public Python surface would break code written for any release.

A release is a commit that sets `version` in pyproject.toml to 1.0.0 or later.
"""

import io
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

import griffe
from packaging.version import Version

from api_signatures import changes

FIRST_RELEASE = Version("1.0.0")

# Users are handed these and never make one, so their constructors are free to change.
MADE_BY_KUBEKIN = {
    "kubekin.Child",
    "kubekin.Claim",
    "kubekin.Client",
    "kubekin.Context",
    "kubekin.Effect",
    "kubekin.EffectContext",
    "kubekin.Index",
    "kubekin.Lifespan",
    "kubekin.Load",
    "kubekin.LoadContext",
    "kubekin.Mirror",
    "kubekin.Problem",
    "kubekin.Reader",
    "kubekin.testing.Account",
    "kubekin.testing.Event",
    "kubekin.testing.Fault",
    "kubekin.testing.Request",
    "kubekin.testing.Simulation",
    "kubekin.testing.Write",
    "kubekin.topology.Acceptance",
    "kubekin.topology.EffectivePolicy",
    "kubekin.topology.Graph",
    "kubekin.topology.Subgraph",
    "kubekin.topology.Unresolved",
}
# Annotations are compared as text. A change that breaks nobody, such as a parameter that accepts
# more, goes here as the line that the check prints for it.
WIDENED: set[str] = set()
# Python supplies or calls these by itself, but griffe takes every such name for a promise.
_MACHINERY = ("__doc__", "__hash__", "__post_init__", "__repr__", "__slots__")


class CheckError(Exception):
    """The comparison cannot be made."""


def main(root: Path) -> int:
    try:
        releases = releases_of(root)
        version = version_in((root / "pyproject.toml").read_text())
        if not releases and version >= FIRST_RELEASE:
            raise CheckError(f"the version is {version}, but no commit sets it: commit it first")
        if not releases:
            print(f"The version is {version}, and there is no release to compare with yet.")
            return 0
        new, broken = Surface(root / "src"), False
        for commit, released in releases:
            found = breakages(surface_at(root, commit), new)
            print(f"Against {released} ({commit[:10]}): {len(found)} breaking changes")
            print(*(f"  {line}\n" for line in found), sep="", end="")
            broken = broken or bool(found)
        return int(broken)
    except CheckError as error:
        print(f"cannot check the API: {error}", file=sys.stderr)
        return 2


def releases_of(root: Path) -> list[tuple[str, Version]]:
    if not (root / ".git").exists():
        raise CheckError(f"{root} has no git history, which is where the releases are")
    if git(root, "rev-parse", "--is-shallow-repository").strip() == b"true":
        raise CheckError("a shallow clone may lack releases: run 'git fetch --unshallow'")

    def version_at(commit: str) -> Version | None:
        if not git(root, "ls-tree", commit, "pyproject.toml"):
            return None
        return version_in(git(root, "show", f"{commit}:pyproject.toml").decode())

    releases = []
    edits = git(root, "rev-list", "--full-history", "--reverse", "HEAD", "--", "pyproject.toml")
    for commit in edits.decode().split():
        version = version_at(commit)
        if version is not None and version >= FIRST_RELEASE:
            parents = git(root, "rev-parse", f"{commit}^@").decode().split()
            if version not in map(version_at, parents):
                releases.append((commit, version))
    return releases


def version_in(pyproject: str) -> Version:
    return Version(tomllib.loads(pyproject)["project"]["version"])


def git(root: Path, *arguments: str) -> bytes:
    result = subprocess.run(["git", "-C", root, *arguments], capture_output=True, check=False)
    if result.returncode:
        raise CheckError(f"git {arguments[0]} failed: {result.stderr.decode().strip()}")
    return result.stdout


def surface_at(root: Path, commit: str) -> "Surface":
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(git(root, "archive", commit, "src"))) as archive:
            archive.extractall(folder, filter="data")
        return Surface(Path(folder, "src"))


class Surface:
    """What a source tree exports. It is read, never imported."""

    def __init__(self, source: Path) -> None:
        package = griffe.load("kubekin", search_paths=[source], allow_inspection=False)
        assert isinstance(package, griffe.Module)
        self.package = package
        self.exports = dict(_exports(package))
        self.classes = {
            name: each for name, each in self.exports.items() if isinstance(each, griffe.Class)
        }
        for each in self.classes.values():
            _add_constructor(each)
        for name, each in self.classes.items():
            hidden = (*_MACHINERY, "__init__") if name in MADE_BY_KUBEKIN else _MACHINERY
            for owner in (each, *each.mro()):
                for member in owner.members.keys() & hidden:
                    owner.members[member].public = False

    def bases(self, name: str) -> set[str]:
        """The exported classes that this one can stand for, or be caught as."""
        inherited = {each.path for each in self.classes[name].mro()}
        return {other for other, each in self.classes.items() if each.path in inherited}


def _exports(module: griffe.Module) -> Iterator[tuple[str, griffe.Object]]:
    for name in map(str, module.exports or ()):
        try:
            member = module.members[name]
            target = member.final_target if isinstance(member, griffe.Alias) else member
        except (KeyError, griffe.AliasResolutionError):  # griffe would pass over it in silence
            raise CheckError(f"{module.path} exports {name}, which cannot be found") from None
        yield f"{module.path}.{name}", target
    for name, child in module.members.items():
        if isinstance(child, griffe.Module) and not name.startswith("_"):
            yield from _exports(child)


def _add_constructor(record: griffe.Class) -> None:
    """griffe derives a dataclass's `__init__` from its fields, but no Struct's or NamedTuple's."""
    lineage = [*reversed(record.mro()), record]
    roots = {getattr(base, "canonical_path", base) for each in lineage for base in each.bases}
    if "msgspec.Struct" in roots:
        kind = griffe.ParameterKind.keyword_only
    elif "typing.NamedTuple" in roots:
        kind = griffe.ParameterKind.positional_or_keyword
    else:
        return
    fields = {
        name: griffe.Parameter(name, kind=kind, default=_default(member.value))
        for each in lineage
        for name, member in each.members.items()
        if isinstance(member, griffe.Attribute)
        and member.annotation is not None
        and "instance-attribute" in member.labels
    }
    parameters = griffe.Parameters(*fields.values())
    record.set_member("__init__", griffe.Function("__init__", parameters=parameters))


def _default(value: str | griffe.Expr | None) -> str | None:
    if isinstance(value, griffe.ExprCall) and value.canonical_path == "msgspec.field":
        keywords = (each for each in value.arguments if isinstance(each, griffe.ExprKeyword))
        if not any(each.name.startswith("default") for each in keywords):
            return None
    return None if value is None else str(value)


def breakages(old: Surface, new: Surface) -> list[str]:
    # griffe is content with a name that is still imported, though `__all__` has lost it.
    found = {f"{name}: no longer exported" for name in old.exports.keys() - new.exports.keys()}
    for name in old.classes.keys() & new.classes.keys():
        found |= {f"{name}: no longer a {base}" for base in old.bases(name) - new.bases(name)}
    for each in griffe.find_breaking_changes(old.package, new.package):
        # griffe counts private bases too.
        if each.kind is not griffe.BreakageKind.CLASS_REMOVED_BASE:
            values = (each.old_value, each.new_value)
            parameter = next((f"({v.name})" for v in values if isinstance(v, griffe.Parameter)), "")
            found.add(f"{each.obj.path}{parameter}: {each.kind.value.lower()}")
    for name in old.exports.keys() & new.exports.keys():
        found.update(changes(name, old.exports[name], new.exports[name]))
    return sorted(found - WIDENED)


if __name__ == "__main__":
    sys.exit(main(Path(__file__).resolve().parent.parent))
