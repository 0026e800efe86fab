"""What is public is exported on purpose, documented, and able to grow."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest
from msgspec import inspect as types

import check_api
import kubekin
from kubekin._operator import defined_models
from kubekin.testing import _plugin

FIXTURE = type(pytest.fixture(lambda: None))
PUBLIC_MODULES = [
    "kubekin",
    *(
        each.name
        for each in pkgutil.walk_packages(kubekin.__path__, "kubekin.")
        if "._" not in each.name and each.name not in ("kubekin.models", "kubekin.operators")
    ),
]


@pytest.fixture(scope="module")
def members():
    """Each exported class and function, and each public member that the classes have."""
    found = {}
    for name, each in check_api.Surface(Path(kubekin.__file__).parents[1]).exports.items():
        if each.is_class or each.is_function:
            found[name] = each
        for owner in (*reversed(each.mro()), each) if each.is_class else ():
            for part, member in owner.members.items():
                is_api = member.is_function or "property" in member.labels
                if is_api and (part == "__init__" or not part.startswith("_")):
                    found[f"{name}.{part}"] = member
    assert {"kubekin.Context.get", "kubekin.Child.live", "kubekin.testing.simulate"} < found.keys()
    return found


def test_no_module_is_public_by_accident():
    assert {name for name in PUBLIC_MODULES if not name.startswith("kubekin.models.")} == {
        "kubekin",
        "kubekin.operators.cert_issuer",
        "kubekin.operators.cluster_ingress",
        "kubekin.operators.config_sync",
        "kubekin.operators.dns_policy",
        "kubekin.operators.ingress_istio",
        "kubekin.testing",
        "kubekin.topology",
    }


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_every_export_loads(name):
    module = importlib.import_module(name)
    assert module.__all__
    assert [each for each in module.__all__ if inspect.ismodule(getattr(module, each))] == []


def structs_in(shape):
    if isinstance(shape, types.StructType):
        yield shape.cls
    parts = [each.type for each in getattr(shape, "fields", ())] + [*getattr(shape, "types", ())]
    parts += [getattr(shape, name, None) for name in ("type", "item_type", "value_type")]
    for part in filter(None, parts):
        yield from structs_in(part)


@pytest.mark.parametrize("name", [each for each in PUBLIC_MODULES if ".operators." in each])
def test_a_reference_operator_exports_its_own_models_whole_and_no_others(name):
    module = importlib.import_module(name)
    exports = [getattr(module, each) for each in module.__all__]
    roots = filter(None, [module.operator._settings, *defined_models(module.operator)])
    parts = {part for root in roots for part in structs_in(types.type_info(root))}
    own = {part for part in parts if part.__module__.startswith(name)}
    assert {each for each in exports if inspect.isclass(each)} == own


def test_every_public_name_has_a_docstring(members):
    bare = [name for name, each in members.items() if not each.docstring]
    assert [name for name in bare if not name.endswith(".__init__")] == []


def test_options_are_keyword_only(members):
    """Only operands, such as the kind in `sim.children(Kind)`, may be optional and positional."""
    positional = [
        f"{name}({parameter.name})"
        for name, each in members.items()
        if each.is_function and name.removesuffix(".__init__") not in check_api.MADE_BY_KUBEKIN
        for parameter in [p for p in each.parameters if p.name not in ("self", "cls")][1:]
        if parameter.default is not None and parameter.kind.name == "positional_or_keyword"
    ]
    assert positional == [
        "kubekin.testing.Cluster.request(body)",
        "kubekin.testing.simulate(objects)",
    ]


def test_the_pytest_fixtures():
    fixtures = {name for name, each in vars(_plugin).items() if isinstance(each, FIXTURE)}
    assert fixtures == {"cluster", "control_plane", "namespace", "relay"}
