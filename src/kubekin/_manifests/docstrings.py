"""What an author wrote of a class and its fields."""

import ast
import inspect
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import ModuleType


def of_class(cls: type) -> str:
    """The class's own docstring: a base's would describe something else."""
    if cls.__module__.startswith("kubekin.models."):
        return ""  # it says where Kubernetes uses the class, which is no help in an author's CRD
    text = cls.__doc__ or ""  # never inherited; Python 3.15 computes a dataclass's on demand
    # A dataclass without one is given its signature.
    return "" if text.startswith(f"{cls.__name__}(") else inspect.cleandoc(text)


def of_fields(cls: type) -> dict[str, str]:
    """The string under each field that has one, if the source is at hand."""
    found: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        if module := sys.modules.get(base.__module__):
            found |= _by_class(module).get(base.__qualname__, {})
    return found


@lru_cache(maxsize=16)
def _by_class(module: ModuleType) -> dict[str, dict[str, str]]:
    try:
        return dict(_classes(ast.parse(inspect.getsource(module)), ""))
    except (OSError, TypeError, SyntaxError):
        return {}


def _classes(node: ast.AST, prefix: str) -> Iterator[tuple[str, dict[str, str]]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield prefix + child.name, dict(_fields(child))
            yield from _classes(child, f"{prefix}{child.name}.")
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _classes(child, f"{prefix}{child.name}.<locals>.")
        elif not isinstance(child, ast.expr):
            yield from _classes(child, prefix)


def _fields(cls: ast.ClassDef) -> Iterator[tuple[str, str]]:
    for pair in pairwise(cls.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                yield name, inspect.cleandoc(text)
