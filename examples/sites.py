from kubekin import Context, Operator, Resource, Struct, resource
from kubekin.models.core_v1 import ConfigMap, Service
from kubekin.models.meta_v1 import Condition, ObjectMeta


class SiteSpec(Struct):
    service: str
    namespaces: list[str] = []


class SiteStatus(Struct):
    address: str | None = None
    conditions: list[Condition] | None = None


@resource("example.com/v1", define=True)  # define: this operator ships the CRD
class Site(Resource):
    spec: SiteSpec
    status: SiteStatus | None = None


operator = Operator("sites")


@operator.controller(Site, name="publish", reads=[Service], owns=[ConfigMap], status=[Site])
def publish(site: Site, ctx: Context) -> None:
    service = ctx.get(Service, site.spec.service)  # a miss is tracked too
    if service is None:
        ctx.condition(site, "Ready", False, reason="ServiceNotFound")
        return  # declares no children, so earlier ones are pruned
    address = service.spec.cluster_ip or "none"
    for namespace in site.spec.namespaces:
        meta = ObjectMeta(name=site.metadata.name, namespace=namespace)
        ctx.own(ConfigMap(metadata=meta, data={"address": address}))
    ctx.status(site, SiteStatus(address=address))
    ctx.condition(site, "Ready", True, reason="Published")
