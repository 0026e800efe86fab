import subprocess
import sys

from kubekin._yaml import load_documents
from models.support import assert_lint_free

SITES = '''\
from kubekin import Context, Operator, Resource, Struct, resource
from kubekin.models.core_v1 import ConfigMap, Service
from kubekin.models.meta_v1 import Condition, ObjectMeta


class SiteSpec(Struct):
    service: str
    """Größe: 1e3"""


class SiteStatus(Struct):
    address: str | None = None
    conditions: list[Condition] | None = None


@resource("command.example.com/v1", define=True)
class Site(Resource):
    spec: SiteSpec
    status: SiteStatus | None = None


operator = Operator("sites")


@operator.controller(Site, reads=[Service], owns=[ConfigMap], status=[Site])
def publish(site: Site, ctx: Context) -> None:
    address = ctx.require(Service, site.spec.service).spec.cluster_ip or "none"
    ctx.own(ConfigMap(metadata=ObjectMeta(name=site.metadata.name), data={"address": address}))
    ctx.status(site, SiteStatus(address=address))
'''


def crds_of(source, folder):
    (folder / "sites.py").write_text(source, encoding="utf-8")
    command = [sys.executable, "-m", "kubekin", "crds", "sites.py"]
    return subprocess.run(command, cwd=folder, capture_output=True)


def test_it_prints_crds_that_the_server_accepts(cluster, tmp_path):
    done = crds_of(SITES, tmp_path)
    assert (done.returncode, done.stderr) == (0, b"")
    [crd] = load_documents(done.stdout, "output")
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    [version] = cluster.request("POST", f"{path}?dryRun=All", crd)["spec"]["versions"]
    spec = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert spec["properties"] == {"service": {"type": "string", "description": "Größe: 1e3"}}


def test_it_says_so_if_there_are_none(tmp_path):
    done = crds_of(SITES.replace(", define=True", ""), tmp_path)
    assert (done.returncode, done.stdout) == (0, b"")
    assert b"defines no CRDs" in done.stderr


def test_an_operator_on_built_in_models_type_checks(tmp_path):
    (tmp_path / "sites.py").write_text(SITES, encoding="utf-8")
    assert_lint_free(tmp_path)
