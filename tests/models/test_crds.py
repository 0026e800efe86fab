import enum
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NotRequired, TypedDict, TypeVar
from uuid import UUID, uuid4

import msgspec
import pytest
from msgspec import Meta

from kubekin import ApiError, Column, KubekinError, Resource, Struct, resource
from kubekin._controlplane import Cluster
from kubekin._manifests.crds import crd_for
from kubekin._model.kinds import kind_of
from kubekin._model.wire import from_wire, to_wire
from kubekin.models import gateway_v1
from kubekin.models.core_v1 import PodTemplateSpec
from kubekin.models.meta_v1 import Condition, ObjectMeta

GROUP = "crds.example.com/v1"
T = TypeVar("T")


def optional_fields(base, **types):
    annotations = {name: annotation | None for name, annotation in types.items()}
    return type(base)("Thing", (base,), {"__annotations__": annotations, **dict.fromkeys(types)})


def extra(**keywords):
    return Meta(
        extra_json_schema={f"x-kubernetes-{k.replace('_', '-')}": v for k, v in keywords.items()}
    )


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Port(Struct):
    number: int
    protocol: str = "TCP"


class Retry(Struct):
    """How to try again."""

    attempts: int = 3


class Boxed(Struct, Generic[T]):
    value: T


@dataclass
class Point:
    x: int


class Tags(TypedDict):
    team: str
    tier: NotRequired[int]


# For each field: its type, values that the server must accept, and values that it must refuse.
FIELDS = {
    "count": (Annotated[int, Meta(gt=0, le=9, multiple_of=3)], [3, 9], [0, 4, 12, "3", 3.5]),
    "big": (int, [2**63 - 1, 1.0], [1e30, 2**64]),
    "ratio": (Annotated[float, Meta(ge=0, lt=1)], [0, 0.5], [1, -0.1]),
    "number": (int | float, [1, 1.5], ["1"]),
    "word": (Annotated[str, Meta(pattern=r"\A[a-z(?=]+\Z", max_length=3)], ["ab"], ["A", "abcd"]),
    "port": (Annotated[int, Meta(ge=1)] | str, [1, "web"], [0, 1.5, True]),
    "size": (int | Literal["auto", "a.b"], [1, "auto", "a.b"], ["axb", "automatic"]),
    "mixed": (Literal[1, "one"], [1, "one"], [2, "two"]),
    "quantity": (str | int | float, ["1Gi", 2], [[]]),
    "colour": (Colour, ["red"], ["RED"]),
    "blob": (bytes, ["/w==", ""], ["/w", "_w==", "/w==\n", "/w\n=="]),
    "key": (
        Annotated[bytes, Meta(min_length=2, max_length=4)],
        ["YWI=", "YWJj", "YWJjZA=="],
        ["YQ==", "YWJjZGU="],
    ),
    "at": (
        datetime,
        ["2024-01-02T03:04:05Z", "2024-01-02t03:04:05.123456789+01:00"],
        [
            *("2024-01-02T03:04:05", "2024-02-30T03:04:05Z", "0000-01-02T03:04:05Z"),
            *("2024-01-02T03:04:05+99:00", "2024-01-02T03:04:05,5Z"),
        ],
    ),
    "zero": (datetime, ["0001-01-01T00:00:00Z"], []),
    "day": (date, ["2024-02-29"], ["2023-02-29", "0000-01-01"]),
    "clock": (time, ["03:04:05", "03:04:05.5Z"], ["24:00:00", "3:04"]),
    "span": (timedelta, ["P0D", "PT1.5S", "-P1DT2H3M4S", "PT5M"], ["5m", "P", "PT", "P1Y"]),
    "uid": (UUID, [str(UUID(int=1))], ["1", "00000000-000000000000000000000001"]),
    "price": (Decimal, ["1.50", "1E+3"], ["abc"]),
    "anything": (Any, [1, "a", [{"b": 1}]], []),
    "free": (dict[str, Any], [{"a": {"b": [1]}}], [[]]),
    "counts": (Annotated[dict[str, int], Meta(max_length=1)], [{"a": 1}], [{"a": 1, "b": 2}]),
    "paints": (dict[Colour, int], [{"red": 1}], [{"green": 1}, {"red": "1"}]),
    "gaps": (list[int | None], [[1, None]], [["1"]]),
    "dense": (Annotated[list[int], Meta(min_length=1)], [[1]], [[], [None]]),
    "names": (set[str], [["a", "b"]], [["a", "a"]]),
    "unique": (frozenset[Port], [[{"number": 1, "protocol": "UDP"}]], [[{"number": 1}] * 2]),
    "pair": (tuple[int, int], [[1, 2]], [[1], [1, 2, 3]]),
    "many": (tuple[str, ...], [["a"]], [[1]]),
    "boxed": (Boxed[Boxed[int]], [{"value": {"value": 1}}], [{"value": {}}, {"value": 1}]),
    "maybe": (Boxed[int | None], [{"value": None}], [{}]),
    "point": (Point, [{"x": 1}], [{}]),
    "tags": (Tags, [{"team": "a"}], [{"tier": 1}]),
    "template": (PodTemplateSpec, [{"metadata": {"name": "a"}}], [{"spec": {"containers": [{}]}}]),
    "ports": (
        Annotated[list[Port], extra(list_map_keys=["number", "protocol"])],
        [[{"number": 1, "protocol": "TCP"}, {"number": 1, "protocol": "UDP"}]],
        [[{"number": 1}, {"number": 1, "protocol": "TCP"}]],
    ),
    "even": (Annotated[int, extra(validations=[{"rule": "self % 2 == 0"}])], [2], [1]),
}
Everything = optional_fields(Struct, **{name: row[0] for name, row in FIELDS.items()})


@resource(GROUP, status_subresource=False, columns=[Column("N", ".spec.count", wide=True)])
class Sampler(Resource):
    spec: Everything


class SiteSpec(Struct):
    """What to publish."""

    service: str
    """The Service's name.

    It is in the same namespace.
    """
    replicas: int = 0
    public: bool = False
    colour: Colour = Colour.RED
    zones: list[str] = msgspec.field(default_factory=lambda: ["a"])
    hosts: list[str] = []
    retry: Retry = msgspec.field(default_factory=Retry)
    fallback: Retry | None = None
    token: UUID = msgspec.field(default_factory=uuid4)
    since: date = msgspec.field(default_factory=date.today)
    salt: bytes = b""
    alias: Annotated[str, Meta(min_length=1, description="Another name.")] = ""


class SiteStatus(Struct):
    phase: str = "Pending"
    address: str | None = None
    retry: Retry | None = None
    ports: Annotated[list[Port], extra(list_map_keys=["number", "protocol"])] | None = None
    conditions: list[Condition] | None = None


@resource(GROUP, define=True, short_names=["crdsite"])
class Site(Resource):
    spec: SiteSpec
    status: SiteStatus = msgspec.field(default_factory=SiteStatus)


@pytest.fixture(scope="module")
def installed(control_plane):
    Cluster(control_plane).install_crds(crd_for(Sampler), crd_for(Site))


def manifest(model, **parts):
    return {"apiVersion": GROUP, "kind": model.__name__, "metadata": {"name": "x"}, **parts}


def properties(model, *path):
    schema = crd_for(model)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    for name in path:
        schema = schema["properties"][name]
    return schema


def test_the_server_accepts_what_decodes_and_refuses_the_rest(installed, cluster, namespace):
    path = f"/apis/{GROUP}/namespaces/{namespace}/samplers?dryRun=All&fieldValidation=Strict"

    def stored(spec):
        try:
            return cluster.request("POST", path, msgspec.json.encode(manifest(Sampler, spec=spec)))
        except ApiError as error:
            assert error.status in (400, 422)
            return None

    misjudged = []
    for name, (_, good, bad) in FIELDS.items():
        misjudged += [("accepted", name, value) for value in bad if stored({name: value})]
        for value in good:
            if (obj := stored({name: value})) is None:
                misjudged.append(("refused", name, value))
                continue
            assert obj["spec"] == {name: value}
            sampler = from_wire(msgspec.json.encode(obj), Sampler)
            if name != "maybe" and not stored(to_wire(sampler.spec)):
                misjudged.append(("refused once decoded", name, value))
    assert misjudged == []


def test_defaults_and_required_fields(installed, cluster):
    stored = cluster.create(manifest(Site, spec={"service": "s"}))
    assert stored["spec"] == {
        "service": "s",
        "replicas": 0,
        "public": False,
        "colour": "red",
        "zones": ["a"],
        "retry": {"attempts": 3},
        "salt": "",
    }
    assert "status" not in stored
    assert cluster.get(Site, "x").status.phase == "Pending"
    for parts in ({}, {"spec": {}}):
        with pytest.raises(ApiError, match="Required value"):
            cluster.create(manifest(Site, **parts))


def test_several_writers_claim_and_withdraw_parts_of_status(installed, cluster):
    cluster.create(manifest(Site, spec={"service": "s"}))

    def claim(manager, **status):
        obj = manifest(Site, status=status)
        return cluster.apply_status(obj, manager=manager, force=False)["status"]

    ready, synced = ({"type": name, "status": "True"} for name in ("Ready", "example.com/Synced"))
    claim("a", address="here", conditions=[ready], retry={})
    assert claim("b", conditions=[synced]) == {
        "address": "here",
        "conditions": [ready, synced],
        "retry": {},
    }
    assert claim("a", ports=[{"number": 1}]) == {
        "conditions": [synced],
        "ports": [{"number": 1, "protocol": "TCP"}],
    }
    for bad in ({"status": "Yes"}, {"reason": "two words"}, {"message": "m" * 32769}):
        with pytest.raises(ApiError, match="is invalid"):
            claim("c", conditions=[ready | bad])


def test_columns_and_short_names(installed, cluster, namespace):
    cluster.apply(Site(metadata=ObjectMeta(name="x"), spec=SiteSpec(service="s", alias="a")))
    condition = Condition(type="Ready", status="False", last_transition_time=datetime.now(UTC))
    cluster.patch_status(Site, "x", {"conditions": [to_wire(condition)]})

    def table(plural):
        accept = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
        found = cluster.request(
            "GET", f"/apis/{GROUP}/namespaces/{namespace}/{plural}", headers=accept
        )
        return [(c["name"], c["priority"]) for c in found["columnDefinitions"]], found["rows"]

    columns, [row] = table("sites")
    assert (columns, row["cells"][:2]) == ([("Name", 0), ("Ready", 0), ("Age", 0)], ["x", "False"])
    assert table("samplers")[0] == [("Name", 0), ("N", 1), ("Age", 0)]
    served = {each["name"]: each for each in cluster.request("GET", f"/apis/{GROUP}")["resources"]}
    assert set(served) == {"samplers", "sites", "sites/status"}
    assert served["sites"]["shortNames"] == ["crdsite"]


def test_descriptions_come_from_the_authors_own_docstrings():
    assert "description" not in properties(Site)
    assert "description" not in properties(Site, "status")
    assert "description" not in properties(Sampler, "spec", "point")
    assert properties(Site, "spec")["description"] == "What to publish."
    assert properties(Site, "spec", "retry")["description"] == "How to try again."
    assert properties(Site, "spec", "alias")["description"] == "Another name."
    service = properties(Site, "spec", "service")["description"]
    assert service == "The Service's name.\n\nIt is in the same namespace."


@pytest.mark.parametrize("name", ["GatewayClass", "Gateway", "HTTPRoute", "ReferenceGrant"])
def test_a_generated_model_gives_a_stand_in(cluster, name):
    model = getattr(gateway_v1, name)
    crd = crd_for(model)
    path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd['metadata']['name']}"
    accepted = cluster.request(
        "PATCH",
        f"{path}?dryRun=All&fieldManager=test&force=true",
        crd,
        headers={"Content-Type": "application/apply-patch+yaml"},
    )
    assert accepted["spec"]["names"]["kind"] == kind_of(model).kind


class Branch(Struct):
    children: "list[Branch]" = []


class Cat(Struct, tag=True):
    pass


class Loose(Struct):
    name: str | None = None


def with_field(annotation, name="spec"):
    return resource(GROUP)(
        type(Resource)("Thing", (Resource,), {"__annotations__": {name: annotation}})
    )


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (Branch, "Thing.spec.children holds a Branch inside a Branch"),
        (str | list[str], "Thing.spec is a union that Kubernetes cannot express"),
        (bool | str, "is a union"),
        (float | str, "is a union"),
        (int | bytes, "is a union"),
        (int | datetime, "is a union"),
        (Cat, "drop its `tag`"),
        (tuple[int, str], "tuple of unlike types"),
        (dict[int, str], "has keys that a schema cannot check"),
        (dict[Annotated[str, Meta(max_length=3)], str], "has keys that a schema cannot check"),
        (set[Any], "is a set of anything"),
        (complex, "is a complex, which has no JSON form"),
        ("Missing", "has a type that cannot be read"),
        (Port | Retry, "has a type that cannot be read"),
        (Annotated[datetime, Meta(tz=False)], "has no time zone"),
        (Annotated[str, Meta(pattern="^(?!x)")], "Kubernetes uses RE2"),
        (Annotated[str, Meta(pattern=r"(a)\1")], "Kubernetes uses RE2"),
        (Annotated[int, extra(validation=[])], "the nearest is x-kubernetes-validations"),
        (Annotated[list[Port], extra(list_map_keys=["port"])], "but its entries have"),
        (Annotated[list[Loose], extra(list_map_keys=["name"])], "which may be None"),
        (Annotated[list[str], extra(list_type="map")], "needs a list of Structs"),
    ],
)
def test_what_kubernetes_cannot_express_is_one_clear_error(annotation, message):
    with pytest.raises(KubekinError, match=re.escape(message)) as caught:
        crd_for(with_field(annotation))
    assert "\n" not in str(caught.value)


def test_status_and_its_fields_need_defaults():
    with pytest.raises(KubekinError, match=r"Thing\.status needs a default"):
        crd_for(with_field(Loose, "status"))
    model = optional_fields(Resource, status=Port)
    with pytest.raises(KubekinError, match=r"Thing\.status\.number needs a default"):
        crd_for(resource(GROUP)(model))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"api_version": "v1"}, "a domain with a dot"),
        ({"api_version": "example/v1"}, "a domain with a dot"),
        ({"api_version": "a..b/v1"}, "a domain with a dot"),
        ({"plural": "Things"}, "the plural 'Things'"),
        ({"short_names": ["t_1"]}, "the short name 't_1'"),
        ({"kind": "K" * 60}, "at most 59"),
        ({"columns": [Column("Size", "spec.size")]}, "a path such as"),
    ],
)
def test_bad_names_are_one_clear_error(options, message):
    model = optional_fields(Resource)
    with pytest.raises(KubekinError, match=message):
        crd_for(resource(**{"api_version": GROUP, **options})(model))
