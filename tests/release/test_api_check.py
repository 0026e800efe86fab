"""`make api` finds the releases, and sees through the lazy exports of a scratch copy."""

import ast
import contextlib
import inspect
import shutil
import subprocess
from pathlib import Path

import pytest

import check_api
import kubekin
from kubekin.models.core_v1 import ConfigMap
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.testing import Running
from kubekin.testing._relay.faults import Match

SOURCE = Path(kubekin.__file__).parents[1]


def git(root, *arguments):
    settings = ["user.name=test", "user.email=test@example.com", "commit.gpgsign=false"]
    options = [word for each in settings for word in ("-c", each)]
    subprocess.run(["git", "-C", root, *options, *arguments], check=True, capture_output=True)


def write(root, version, *exports, more=""):
    (root / "pyproject.toml").write_text(f'[project]\nversion = "{version}"\n{more}')
    (root / "src/kubekin").mkdir(parents=True, exist_ok=True)
    functions = "".join(f"def {name}(): ...\n" for name in exports)
    (root / "src/kubekin/__init__.py").write_text(f"__all__ = {list(exports)}\n{functions}")


def commit(root, *arguments, **options):
    write(root, *arguments, **options)
    git(root, "init")
    git(root, "add", ".")
    git(root, "commit", "--message", "A change")


def test_without_a_release_only_an_early_version_passes(tmp_path, capsys):
    commit(tmp_path, "0.1.0", "a")
    commit(tmp_path, "1.0.0rc1")
    assert check_api.main(tmp_path) == 0
    assert "no release" in capsys.readouterr().out
    write(tmp_path, "1.0.0")
    assert check_api.main(tmp_path) == 2
    assert "no commit sets it" in capsys.readouterr().err


def test_every_release_counts_and_no_other_commit(tmp_path, capsys):
    commit(tmp_path, "1.0.0", "first")
    commit(tmp_path, "1.0.0", "first", "unreleased", more='name = "kubekin"')
    commit(tmp_path, "1.1.0", "first", "second")
    assert check_api.main(tmp_path) == 0
    commit(tmp_path, "2.0.0", "first")
    assert check_api.main(tmp_path) == 1
    assert "kubekin.second: no longer exported" in capsys.readouterr().out


def test_missing_history_fails(tmp_path, capsys):
    write(tmp_path, "0.1.0")
    assert check_api.main(tmp_path) == 2
    assert "no git history" in capsys.readouterr().err
    commit(tmp_path, "1.0.0", "a")
    commit(tmp_path, "1.1.0")
    git(tmp_path, "clone", "--depth=1", tmp_path.as_uri(), "shallow")
    assert check_api.main(tmp_path / "shallow") == 2
    assert "shallow clone" in capsys.readouterr().err


def test_an_export_that_cannot_be_followed_fails(tmp_path, capsys):
    commit(tmp_path, "1.0.0", "a")
    (tmp_path / "src/kubekin/__init__.py").write_text(
        "from kubekin._gone import a\n__all__ = ['a']"
    )
    assert check_api.main(tmp_path) == 2
    assert "exports a, which cannot be found" in capsys.readouterr().err


@pytest.fixture(scope="module")
def released():
    return check_api.Surface(SOURCE)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SOURCE, tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))


@contextlib.contextmanager
def editing(copy, obj):
    """The syntax tree of a module, class or function, in the copy."""
    path = copy / Path(inspect.getfile(obj)).relative_to(SOURCE)
    node = tree = ast.parse(path.read_text())
    for name in [] if inspect.ismodule(obj) else obj.__qualname__.split("."):
        node = member(node, name)
    yield node
    path.write_text(ast.unparse(tree))


def member(node, name):
    """The last of that name, which is the one after any overloads."""

    def name_of(each):
        target = each.targets[0] if isinstance(each, ast.Assign) else getattr(each, "target", None)
        return getattr(each, "name", None) or getattr(target, "id", None)

    return [each for each in node.body if name_of(each) == name][-1]


def keyword(function, name):
    return [each.arg for each in function.args.kwonlyargs].index(name)


def statement(text):
    return ast.parse(text).body[0]


def test_breaking_changes_are_caught(released, copy):
    with editing(copy, kubekin) as node:
        exports = member(node, "__all__").value
        exports.elts = [each for each in exports.elts if each.value != "derived"]
    with editing(copy, Running) as node:
        node.body.remove(member(node, "settle"))
    with editing(copy, kubekin.Context.own) as node:
        at = keyword(node, "adopt")
        del node.args.kwonlyargs[at], node.args.kw_defaults[at]
    with editing(copy, kubekin.Operator.__init__) as node:
        node.args.kw_defaults[keyword(node, "settings")] = None
    with editing(copy, kubekin.Column) as node:
        member(node, "wide").value = None
    with editing(copy, kubekin.ApiError) as node:
        node.bases = [ast.Name("Exception")]
    with editing(copy, ObjectMeta) as node:
        node.body.remove(member(node, "finalizers"))
    with editing(copy, ConfigMap) as node:
        member(node, "data").value = None
        node.body.append(statement("extra: str = msgspec.field(name='EXTRA')"))
    shutil.rmtree(copy / "kubekin/operators/config_sync")

    found = "\n".join(check_api.breakages(released, check_api.Surface(copy)))
    expected = [
        "kubekin.derived: no longer exported",
        "Running.settle: public object was removed",
        ".own(adopt): parameter was removed",
        "Operator.__init__(settings): parameter is now required",
        "Column.__init__(wide): parameter is now required",
        "kubekin.ApiError: no longer a kubekin.KubekinError",
        "ObjectMeta.finalizers: public object was removed",
        "ConfigMap.__init__(data): parameter is now required",
        "ConfigMap.__init__(extra): parameter was added as required",
        "kubekin.operators.config_sync.operator: no longer exported",
    ]
    assert [line for line in expected if line not in found] == [], found


def replace(copy, obj, old, new):
    path = copy / Path(inspect.getfile(obj)).relative_to(SOURCE)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_changes_of_types_and_signatures_are_caught(released, copy, monkeypatch):
    replace(copy, kubekin.Client, "async def delete(", "def delete(")
    replace(copy, kubekin.Problem, '"NameTaken", ', "")
    replace(copy, ObjectMeta, "generation: int | None", "generation: str | None")
    replace(copy, Running, "timeout: float = 30", "timeout: int = 30")
    replace(copy, Running, "def runs(self) -> int", "def runs(self) -> str")
    replace(copy, kubekin.Reader, "-> builtins.list[Problem]", "-> set[Problem]")
    replace(
        copy, kubekin.Reader, "kind: Kind, name: str, *,", "kind: Kind, name: str, *, more: int,"
    )
    with editing(copy, Match) as node:
        member(node, "times").target.id = "count"

    changed = check_api.Surface(copy)
    found = check_api.breakages(released, changed)
    narrowed = "kubekin.testing.Running.settle(timeout): was float, is int"
    expected = [
        "kubekin.Client.delete: no longer async",
        "kubekin.Problem.reason: no longer has 'NameTaken'",
        "kubekin.models.meta_v1.ObjectMeta.generation: was int | None, is str | None",
        narrowed,
        "kubekin.testing.Running.runs: was int, is str",
        "kubekin.Context.problems(): was list[Problem], is set[Problem]",
        "kubekin.Reader.get(more): parameter was added as required",
        "kubekin.testing.Relay.hold(times): parameter was removed",
    ]
    assert [line for line in expected if line not in found] == [], found

    monkeypatch.setattr(check_api, "WIDENED", {narrowed})
    assert set(found) - set(check_api.breakages(released, changed)) == {narrowed}


def test_additions_and_private_changes_pass(released, copy):
    with editing(copy, inspect.getmodule(kubekin.Column)) as node:
        moved = member(node, "Column")
        node.body.remove(moved)
        imports = [each for each in node.body if isinstance(each, ast.Import | ast.ImportFrom)]
        (copy / "kubekin/_moved.py").write_text("\n".join(map(ast.unparse, [*imports, moved])))
    with editing(copy, kubekin) as node:
        for each in ast.walk(node):
            if isinstance(each, ast.ImportFrom):
                each.names = [alias for alias in each.names if alias.name != "Column"]
        node.body.append(statement("if TYPE_CHECKING: from kubekin._moved import Column"))
        node.body.append(statement("def added(): ..."))
        member(node, "__all__").value.elts.append(ast.Constant("added"))
    with editing(copy, Running) as node:
        node.body.append(statement("def added(self): ..."))
    with editing(copy, kubekin.Context.own) as node:
        node.args.kwonlyargs.append(ast.arg("added"))
        node.args.kw_defaults.append(ast.Constant(None))
    with editing(copy, kubekin.Context.__init__) as node:
        node.args.args.insert(1, ast.arg("added"))
    with editing(copy, ConfigMap) as node:
        node.body.append(statement("added: str | None = None"))
    with editing(copy, kubekin.Problem) as node:
        node.body.insert(1, statement("added: str"))
    with editing(copy, Match) as node:
        node.body.append(statement("added: str"))
    replace(copy, kubekin.Problem, "Literal['Forbidden'", "Literal['Added', 'Forbidden'")
    with editing(copy, inspect.getmodule(kubekin.Operator)) as node:
        for each in ast.walk(node):
            if isinstance(each, ast.Name) and each.id == "_Control":
                each.id = "_Renamed"

    changed = check_api.Surface(copy)
    assert changed.exports["kubekin.Column"].path == "kubekin._moved.Column"
    assert check_api.breakages(released, changed) == []


def test_what_kubekin_makes_is_exported(released):
    assert check_api.MADE_BY_KUBEKIN - released.classes.keys() == set()
