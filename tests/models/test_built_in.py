import importlib
import pkgutil
from datetime import UTC, datetime

import msgspec
import pytest
from rich.pretty import pretty_repr

import kubekin.models
from kubekin import Kind
from kubekin._cli.shipped_models import FOLDER
from kubekin._codegen.modules import built_in_modules
from kubekin._model.kinds import info_of
from kubekin._model.wire import from_wire, to_wire
from kubekin._yaml import load_documents
from kubekin.models import apiextensions_v1, apps_v1, coordination_v1, core_v1, networking_v1
from kubekin.models.discovery_v1 import EndpointSlice
from kubekin.models.meta_v1 import LabelSelector, ObjectMeta
from models.support import assert_holds_every_field, assert_survives, kinds_in

MODULES = [
    importlib.import_module(f"kubekin.models.{found.name}")
    for found in pkgutil.iter_modules(kubekin.models.__path__)
    if found.name != "gateway_v1"
]
MODELS = {key: model for module in MODULES for key, model in kinds_in(module).items()}
META = ObjectMeta(name="x")

OBJECTS = b"""
template: &template
  metadata: {labels: {a: b}}
  spec: &pod
    restartPolicy: Always
    volumes: [{name: v, emptyDir: {}}]
    containers: &containers
    - name: c
      image: i
      ports: [{containerPort: 53, hostIP: 127.0.0.1}]
      resources: {limits: {cpu: 0.5, memory: 1Gi}}
      livenessProbe: {grpc: {port: 1}}
      readinessProbe: {httpGet: {port: web}}
workload: &workload {selector: {matchLabels: {a: b}}, template: *template}
job: &job {template: {spec: {restartPolicy: Never, containers: *containers}}}
objects:
  v1 Pod: {spec: *pod}
  v1 PodTemplate: {template: *template}
  v1 ReplicationController: {spec: {template: *template}}
  v1 Service: {spec: {ports: [{port: 80, targetPort: web}], externalIPs: [192.0.2.1]}}
  v1 ConfigMap: {data: {a: ""}, binaryData: {b: /w==}}
  v1 Secret: {data: {a: /w==, empty: ""}}
  v1 Endpoints: {}
  v1 Event: {involvedObject: {kind: Pod, namespace: NAMESPACE}}
  v1 LimitRange: {}
  v1 ResourceQuota: {spec: {hard: {count/widgets.example.com: 1}}}
  v1 Node: {}
  v1 ServiceAccount: {imagePullSecrets: [{}]}
  v1 PersistentVolumeClaim:
    spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  v1 PersistentVolume:
    spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /x}}
  apps/v1 Deployment: {spec: *workload}
  apps/v1 DaemonSet: {spec: *workload}
  apps/v1 ReplicaSet: {spec: *workload}
  apps/v1 StatefulSet: {spec: *workload}
  apps/v1 ControllerRevision: {revision: 0, data: {any: [1]}}
  batch/v1 Job: {spec: *job}
  batch/v1 CronJob: {spec: {schedule: "@daily", jobTemplate: {spec: *job}}}
  autoscaling/v1 HorizontalPodAutoscaler:
    spec: &scaler {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: x}}
  autoscaling/v2 HorizontalPodAutoscaler: {spec: *scaler}
  policy/v1 PodDisruptionBudget: {spec: {minAvailable: 50%, selector: {}}}
  networking.k8s.io/v1 Ingress:
    spec:
      rules:
      - http:
          paths: [{path: /, pathType: Prefix, backend: {service: {name: s, port: {number: 1}}}}]
  networking.k8s.io/v1 IngressClass: {spec: {controller: example.com/x}}
  networking.k8s.io/v1 NetworkPolicy: {spec: {ingress: [{}, {from: [{podSelector: {}}]}]}}
  discovery.k8s.io/v1 EndpointSlice: {addressType: IPv4}
  coordination.k8s.io/v1 Lease: {spec: {renewTime: "2024-01-02T03:04:05.678900Z"}}
  rbac.authorization.k8s.io/v1 Role: {}
  rbac.authorization.k8s.io/v1 RoleBinding: {roleRef: {kind: Role, name: x}}
  storage.k8s.io/v1 StorageClass: {provisioner: example.com/x}
  storage.k8s.io/v1 CSIDriver: {}
  storage.k8s.io/v1 CSINode: {}
  scheduling.k8s.io/v1 PriorityClass: {}
  node.k8s.io/v1 RuntimeClass: {handler: x}
  resource.k8s.io/v1 DeviceClass: {}
  resource.k8s.io/v1 ResourceClaim: {}
  resource.k8s.io/v1 ResourceClaimTemplate: {}
  admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration:
    webhooks:
    - name: x.example.com
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig: {service: {namespace: x, name: x}}
  admissionregistration.k8s.io/v1 ValidatingAdmissionPolicyBinding:
    spec: {policyName: x, validationActions: [Warn]}
"""


def collection(model, namespace):
    info = info_of(model)
    root = f"/{'apis' if info.kind.group else 'api'}/{info.kind.api_version}"
    scope = f"/namespaces/{namespace}" if info.namespaced and namespace else ""
    return f"{root}{scope}/{info.plural}"


def test_the_modules_are_current(built_in_source):
    shipped = {
        name: (FOLDER / f"{name}.py").read_text()
        for name in (module.__name__.rpartition(".")[2] for module in MODULES)
    }
    assert built_in_modules(built_in_source) == shipped, "run `make models`"


def test_every_field_of_every_kind_round_trips(built_in_source):
    assert len(built_in_source.kinds) == len(MODELS) > 60
    assert_holds_every_field(built_in_source, MODELS)


def test_plurals_and_scopes_are_the_servers(cluster):
    served = {
        (version, each["kind"]): (each["name"], each["namespaced"])
        for version in {version for version, _ in MODELS}
        for each in cluster.request("GET", f"/{'apis' if '/' in version else 'api'}/{version}")[
            "resources"
        ]
        if "/" not in each["name"]
    }
    assert {key: info_of(model)[1:3] for key, model in MODELS.items()} == served


def test_what_the_server_makes_of_sparse_objects_round_trips(cluster, namespace):
    [document] = load_documents(OBJECTS.replace(b"NAMESPACE", namespace.encode()), "objects")
    for key, body in document["objects"].items():
        api_version, kind = key.split()
        model = MODELS[api_version, kind]
        head = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}}
        path = collection(model, namespace)
        assert_survives(cluster.request("POST", f"{path}?dryRun=All", head | body), model)


@pytest.mark.parametrize(
    "key",
    [
        ("v1", "Namespace"),
        ("v1", "Service"),
        ("rbac.authorization.k8s.io/v1", "ClusterRole"),
        ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
        ("flowcontrol.apiserver.k8s.io/v1", "FlowSchema"),
        ("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration"),
        ("apiregistration.k8s.io/v1", "APIService"),
        ("networking.k8s.io/v1", "IPAddress"),
        ("networking.k8s.io/v1", "ServiceCIDR"),
    ],
    ids=lambda key: key[1],
)
def test_the_servers_own_objects_round_trip(cluster, key):
    objects = cluster.wait(lambda: cluster.request("GET", collection(MODELS[key], ""))["items"])
    for obj in objects:
        assert_survives(obj, MODELS[key])


def test_an_old_style_event_decodes_in_the_new_group(cluster, namespace):
    about = core_v1.ObjectReference(kind="Pod", namespace=namespace)
    cluster.create(core_v1.Event(metadata=META, involved_object=about))
    assert cluster.get(MODELS["events.k8s.io/v1", "Event"], "x").event_time is None


def test_a_null_list_reads_as_empty(cluster):
    assert cluster.create(EndpointSlice(metadata=META, address_type="IPv4")).endpoints == []
    assert cluster.get(Kind("discovery.k8s.io/v1", "EndpointSlice"), "x")["endpoints"] is None


@pytest.mark.parametrize("microsecond", [0, 1, 120000])
def test_the_server_parses_a_micro_time(cluster, microsecond):
    time = datetime(2024, 1, 2, 3, 4, 5, microsecond, UTC)
    spec = coordination_v1.LeaseSpec(acquire_time=time, renew_time=time)
    stored = cluster.apply(coordination_v1.Lease(metadata=META, spec=spec)).spec
    assert stored == spec
    assert stored.renew_time == time.replace(microsecond=microsecond or 1)


def test_spec_and_status_read_as_empty_and_are_not_sent():
    pod = from_wire(b"{}", core_v1.Pod)
    assert (pod.spec.containers, pod.status.phase, pod.metadata.labels) == ([], None, {})
    assert to_wire(pod) == {}
    assert apps_v1.Deployment().spec.template.spec.containers == []
    for model in MODELS.values():
        for field in msgspec.structs.fields(model):
            if field.name == "status" and field.default_factory is not msgspec.NODEFAULT:
                assert to_wire(field.default_factory()) == {}


@pytest.mark.parametrize(
    ("value", "wire"),
    [
        (
            core_v1.Volume(name="v", empty_dir=core_v1.EmptyDirVolumeSource()),
            {"name": "v", "emptyDir": {}},
        ),
        (
            apiextensions_v1.CustomResourceSubresources(
                status=apiextensions_v1.CustomResourceSubresourceStatus()
            ),
            {"status": {}},
        ),
        (
            networking_v1.NetworkPolicySpec(pod_selector=LabelSelector(), ingress=[]),
            {"podSelector": {}, "ingress": []},
        ),
        (core_v1.EnvVar(name="A", value=""), {"name": "A", "value": ""}),
        (core_v1.ReplicationControllerSpec(replicas=0), {"replicas": 0}),
        (apps_v1.DaemonSetStatus(number_ready=0), {"numberReady": 0}),
        (core_v1.NodeSystemInfo(boot_id=""), {"bootID": ""}),
    ],
)
def test_an_empty_value_that_means_something_is_sent(value, wire):
    assert to_wire(value) == wire


def test_a_secret_never_shows_its_values():
    secret = core_v1.Secret(
        metadata=ObjectMeta(name="db", annotations={"last-applied": "hunter2"}),
        data={"password": b"hunter2"},
        string_data={"user": "hunter2"},
    )
    for shown in (repr(secret), str(secret), repr([secret]), pretty_repr(secret)):
        assert "hunter2" not in shown
        assert "['password', 'user']" in shown
