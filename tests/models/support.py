import importlib.util
import subprocess
import sys
from itertools import count
from pathlib import Path

import msgspec

from kubekin import Resource
from kubekin._model.kinds import info_of
from kubekin._model.wire import from_wire, to_wire

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
_module_numbers = count()
_UNMODELLED_METADATA = ("resourceVersion", "managedFields", "generateName")


def record(*required, **properties):
    return {"type": "object", "required": list(required), "properties": properties}


def array(items):
    return {"type": "array", "items": items}


def crd(root, *, kind="Widget", group="example.com", versions=("v1",)):
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced",
            "versions": [
                {
                    "name": name,
                    "served": True,
                    "storage": name == versions[0],
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": root},
                }
                for name in versions
            ],
        },
    }


def imported(text, folder):
    path = folder / f"generated_{next(_module_numbers)}.py"
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def kinds_in(module):
    classes = (getattr(module, name) for name in module.__all__)
    return {
        (info_of(cls).kind.api_version, info_of(cls).kind.kind): cls
        for cls in classes
        if issubclass(cls, Resource)
    }


def assert_lint_free(folder):
    """Every module in the folder passes this project's ruff rules and `mypy --strict`."""
    for command in (
        ["ruff", "check", "--no-cache", "--config", PYPROJECT],
        ["ruff", "format", "--no-cache", "--diff", "--config", PYPROJECT],
        ["mypy", "--strict", "--follow-imports=silent", "--cache-dir", folder / ".mypy"],
    ):
        done = subprocess.run(
            [sys.executable, "-m", *command, "."], cwd=folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


def round_trip(value, model):
    return to_wire(from_wire(msgspec.json.encode(value), model))


def assert_survives(obj, model):
    """The model keeps all of a real object, apart from what stands for nothing."""
    expected = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind")}
    expected["metadata"] = {
        key: value for key, value in obj["metadata"].items() if key not in _UNMODELLED_METADATA
    }
    kept, expected = _without_blanks(round_trip(obj, model)), _without_blanks(expected)
    assert kept == expected, f"{model.__name__} made {kept} of {expected}"


def _without_blanks(value):
    if isinstance(value, list):
        return [_without_blanks(item) for item in value]
    if not isinstance(value, dict):
        return value
    items = {key: _without_blanks(item) for key, item in value.items()}
    return {
        key: item
        for key, item in items.items()
        if item not in (None, []) and not (key in ("metadata", "spec", "status") and item == {})
    }


def fullest_object(name, source):
    """An object that has every field that a kind's schema names."""

    definitions = source.definitions

    def value(node, within):
        if target := node.target:
            if target.endswith(".ObjectMeta"):
                return {"name": "n"}
            if target.endswith(".MicroTime"):
                return "2024-01-02T03:04:05.678901Z"
            found = value(definitions[target], (*within, target))
            # A kind inside another, such as a claim template, is known by its place.
            for field in ("apiVersion", "kind") if target in source.kinds else ():
                del found[field]
            return found
        if node.type == "array":
            return [value(node.items, within)]
        if node.type == "object":
            if not isinstance(node.values, bool):
                return {"key": value(node.values, within)}
            return {
                field: value(child, within)
                for field, child in (node.properties or {}).items()
                if set(within).isdisjoint(child.targets())
            }
        if node.type == "string":
            formats = {"date-time": "2024-01-02T03:04:05Z", "byte": "/w=="}
            return formats.get(node.format, "True")
        return {"boolean": False, "number": 0.5}.get(node.type, 0)

    return value(definitions[name], ()) | {"metadata": {"name": "n"}}


def assert_holds_every_field(source, models):
    for name, served in source.kinds.items():
        obj = fullest_object(name, source)
        assert_survives(obj, models[served.api_version, served.kind])
