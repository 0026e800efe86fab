"""Finds the operator that a command's TARGET names."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from kubekin._engine.failures import describe
from kubekin._errors import KubekinError
from kubekin._operator import Operator

HELP = "file.py or package.module, optionally with :attribute (default: operator)"


def load_operator(target: str) -> Operator:
    where, attribute = _split(target)
    module = _import(where)
    found = getattr(module, attribute, None)
    if isinstance(found, Operator):
        return found
    others = [name for name, value in vars(module).items() if isinstance(value, Operator)]
    mend = f"did you mean {where}:{others[0]}?" if others else 'add operator = Operator("name")'
    if not hasattr(module, attribute):
        raise KubekinError(f"{where} has no {attribute!r}; {mend}")
    raise KubekinError(f"{where}:{attribute} is a {type(found).__name__}, not an Operator; {mend}")


def folder_of(target: str) -> Path:
    """Where the operator's code is, found without running any of it."""
    where = _split(target)[0]
    if _is_file(where):
        return Path(where).resolve().parent
    _search(os.getcwd())
    spec = importlib.util.find_spec(where.partition(".")[0])
    if spec is None:
        raise _no_module(where)
    folders = spec.submodule_search_locations or [os.path.dirname(spec.origin or "")]
    return Path(next(iter(folders))).resolve()


def _split(target: str) -> tuple[str, str]:
    """A file that exists or a module's name, and an attribute."""
    where, colon, attribute = target.rpartition(":")
    if not colon or not attribute.isidentifier():
        where, attribute = target, "operator"
    if _is_file(where) and not Path(where).is_file():
        raise KubekinError(f"there is no file {where}; TARGET is {HELP}")
    if not _is_file(where) and not all(part.isidentifier() for part in where.split(".")):
        raise KubekinError(f"{where!r} is neither a file nor a module; TARGET is {HELP}")
    return where, attribute


def _is_file(where: str) -> bool:
    return where.endswith(".py") or os.sep in where


def _no_module(name: str) -> KubekinError:
    return KubekinError(f"there is no module {name}: install it, or give the path of a .py file")


def _search(folder: str) -> None:
    """Last on the path: the folder may well hold an operator.py."""
    if folder not in sys.path:
        sys.path.append(folder)


def _import(where: str) -> ModuleType:
    is_file = _is_file(where)
    try:
        return _import_file(Path(where).resolve()) if is_file else _import_module(where)
    except (Exception, SystemExit) as error:  # the author's exit code must not pass for ours
        missing = getattr(error, "name", None) if isinstance(error, ModuleNotFoundError) else None
        if missing and not is_file and f"{where}.".startswith(f"{missing}."):
            raise _no_module(where) from None
        failure = describe(error)
        if failure.traceback:
            print(failure.traceback, file=sys.stderr)
        raise KubekinError(f"cannot load {where}: {failure.summary}") from None


def _import_module(name: str) -> ModuleType:
    _search(os.getcwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    _search(str(path.parent))
    name = path.stem
    if not name.isidentifier() or name in sys.modules or not _finds(name, path):
        name = "kubekin_target"  # its own is taken, as that of an operator.py is
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _finds(name: str, path: Path) -> bool:
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.origin == str(path)
