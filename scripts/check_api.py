"""Fails if the work tree's public Python surface would break code written for any release.

A release is a commit that sets `version` in pyproject.toml to 1.0.0 or later.
"""

import ast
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
        found.update(_changes(name, old.exports[name], new.exports[name]))
    return sorted(found - WIDENED)


def _changes(name: str, old: griffe.Object, new: griffe.Object) -> Iterator[str]:
    """What griffe does not compare: annotations, `async`, overloads and unpacked keywords."""
    if isinstance(old, griffe.Class) and isinstance(new, griffe.Class):
        before, after = _members(old), _members(new)
        for part in before.keys() & after.keys():
            if before[part].is_public:
                yield from _changes(f"{name}.{part}", before[part], after[part])
    elif isinstance(old, griffe.Attribute) and isinstance(new, griffe.Attribute):
        yield from _retyped(name, old.annotation, new.annotation)
    elif isinstance(old, griffe.Function) and isinstance(new, griffe.Function):
        if ("async" in old.labels) != ("async" in new.labels):
            yield f"{name}: {'no longer' if 'async' in old.labels else 'now'} async"
        for was in old.overloads or [old]:
            # Some signature must still take its calls; if none does, the nearest is shown.
            yield from min(([*_unmet(name, was, now)] for now in new.overloads or [new]), key=len)


def _members(record: griffe.Class) -> dict[str, griffe.Object]:
    return {
        name: member
        for owner in (*reversed(record.mro()), record)
        for name, member in owner.members.items()
        if isinstance(member, griffe.Object)
    }


def _unmet(name: str, old: griffe.Function, new: griffe.Function) -> Iterator[str]:
    before, after = dict(_parameters(old)), dict(_parameters(new))
    for key, was in before.items():
        where, now = f"{name}({was.name})", after.get(key)
        if now is None:
            yield f"{where}: parameter was removed"
            continue
        if now.required and not was.required:
            yield f"{where}: parameter is now required"
        yield from _retyped(where, was.annotation, now.annotation)
    for key, now in after.items():
        if key not in before and now.required:
            yield f"{name}({now.name}): parameter was added as required"
    yield from _retyped(f"{name}()", old.returns, new.returns)


def _parameters(function: griffe.Function) -> Iterator[tuple[object, griffe.Parameter]]:
    """Each under what a caller knows it by. `**rest: Unpack[T]` stands for the keys of `T`."""
    kinds = griffe.ParameterKind
    for place, each in enumerate(function.parameters):
        hint = each.annotation
        if (
            isinstance(hint, griffe.ExprSubscript)
            and hint.canonical_name == "Unpack"
            and isinstance(keys := _definition(hint.slice), griffe.Class)
        ):
            yield from _keywords(keys)
        elif each.kind in (kinds.var_positional, kinds.var_keyword):
            yield each.kind, each
        else:
            yield place if each.kind is kinds.positional_only else each.name, each


def _keywords(keys: griffe.Class) -> Iterator[tuple[str, griffe.Parameter]]:
    for owner in (*reversed(keys.mro()), keys):
        total = str(owner.keywords.get("total", True)) == "True"
        for name, key in owner.attributes.items():
            marker = str(key.annotation).partition("[")[0]
            required = marker == "Required" or (total and marker != "NotRequired")
            default = None if required else "..."
            yield name, griffe.Parameter(name, annotation=key.annotation, default=default)


def _retyped(
    where: str, old: str | griffe.Expr | None, new: str | griffe.Expr | None
) -> Iterator[str]:
    if old is not None:
        (was, had), (now, has) = _shape(old), _shape(new)
        if was != now:
            yield f"{where}: was {was}, is {now}"
        elif lost := had - has:
            yield f"{where}: no longer has {', '.join(sorted(lost))}"


def _shape(annotation: str | griffe.Expr | None) -> tuple[str, set[str]]:
    """The text without the values of its Literals, and those apart, since they may grow."""
    tree, values = ast.parse(_spelt_out(annotation)), set[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("Literal"):
            items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            values.update(map(ast.unparse, items))
            node.slice = ast.Constant(...)
    return ast.unparse(tree).replace("builtins.", ""), values


def _spelt_out(annotation: str | griffe.Expr | None, within: tuple[str, ...] = ()) -> str:
    """With type aliases replaced, since their names are private and their meanings are not."""
    if not isinstance(annotation, griffe.Expr) or isinstance(annotation, griffe.ExprCall):
        return str(annotation)
    if not isinstance(annotation, griffe.ExprName):
        return "".join(_spelt_out(each, within) for each in annotation.iterate(flat=False))
    alias = _definition(annotation)
    if (
        isinstance(alias, griffe.Attribute)
        and "module-attribute" in alias.labels
        and not isinstance(alias.value, griffe.ExprCall)  # a TypeVar
        and alias.path not in within
    ):
        return f"({_spelt_out(alias.value, (*within, alias.path))})"
    return annotation.name


def _definition(word: str | griffe.Expr) -> griffe.Object | None:
    """What a name stands for, if kubekin defines it."""
    if not (isinstance(word, griffe.ExprName) and isinstance(word.parent, griffe.Object)):
        return None
    try:
        found = word.parent.modules_collection[word.canonical_path]
        return found.final_target if isinstance(found, griffe.Alias) else found
    except (KeyError, griffe.AliasResolutionError):
        return None


if __name__ == "__main__":
    sys.exit(main(Path(__file__).resolve().parent.parent))
