"""Three replicas, each a process of its own, load one Config and report separately."""

import os
import signal
import subprocess
import sys

from kubekin._demos.stage import Stage
from kubekin._model.kinds import Json, Kind, Resource, resource
from kubekin._operator import defined_models
from kubekin.models.coordination_v1 import Lease
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.operators import config_sync
from kubekin.operators.config_sync import Config, ConfigSpec, Sync, SyncEntry

_HOME = "ops"
_REPLICAS = ("op-0", "op-1", "op-2")
_POD = Kind("v1", "Pod")
_REPORT = Kind("examples.kubekin.dev/v1", "ConfigPodStatus")
_MAPS = SyncEntry(version="v1", kind="ConfigMap")
_SERVICES = SyncEntry(version="v1", kind="Service")
_WIDGETS = SyncEntry(group="example.com", version="v1", kind="Widget")

# `kubekin run`, which stops when its input closes: so it cannot outlive a demo that is killed.
_TETHERED = """
import os, sys, threading
from kubekin._cli.main import main
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
sys.exit(main())
"""


@resource("example.com/v1", define=True)
class Widget(Resource):
    """A kind that comes late."""


def play(stage: Stage) -> None:
    cluster = stage.cluster
    stage.install(*defined_models(config_sync.operator))
    stage.namespaces(_HOME)
    processes = {name: _start(stage, name) for name in _REPLICAS}
    everyone = dict.fromkeys(_REPLICAS, 1)

    stage.step("Every replica loads the Config, and one gathers their reports")
    stage.user("starts three replicas, and creates a Config that lists ConfigMaps")
    _configure(stage, _MAPS)
    _see(stage, "three entries in status.byPod", everyone)
    stage.show("status objects", [each["metadata"]["name"] for each in cluster.list(_REPORT)])
    leader = _leader(stage)
    stage.show("gathered by", leader)

    stage.step("An error is reported by each, and clears by itself")
    stage.user("adds the kind Widget, which the server does not know")
    _configure(stage, _MAPS, _WIDGETS)
    _see(stage, "an error from each replica", dict.fromkeys(_REPLICAS, 2), failing=True)
    stage.user("installs the CRD of Widget, and touches nothing else")
    stage.install(Widget)
    _see(stage, "no error left", dict.fromkeys(_REPLICAS, 2))

    stage.step("A replica that lags shows")
    laggard = next(name for name in _REPLICAS if name != leader)
    stage.user(f"freezes {laggard} with SIGSTOP, and adds Services to the Config")
    processes[laggard].send_signal(signal.SIGSTOP)
    _configure(stage, _MAPS, _WIDGETS, _SERVICES)
    current = dict.fromkeys(_REPLICAS, 3)
    _see(stage, f"{laggard} a generation behind", current | {laggard: 2})
    stage.user(f"lets {laggard} go on")
    processes[laggard].send_signal(signal.SIGCONT)
    _see(stage, "the change on every replica", current)

    stage.step("The gatherer leaves, and another takes over")
    stage.user(f"stops {leader}, and deletes its Pod")
    processes[leader].terminate()
    processes[leader].wait()
    cluster.delete(_POD, leader)
    del current[leader]
    _see(stage, "its entry gone with its Pod", current)
    stage.show("gathered by", _leader(stage))
    stage.suggest(
        f"-n {_HOME} get configpodstatuses,leases",
        f"-n {_HOME} edit configs.examples.kubekin.dev config",
    )


def _start(stage: Stage, name: str) -> "subprocess.Popen[bytes]":
    """There is no kubelet, so the Pod is only a record: the process stands in for its container."""
    spec = {"containers": [{"name": "operator", "image": "config-sync"}]}
    pod: Json = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    stage.cluster.create(pod)
    arguments = ["run", config_sync.__name__, "--kubeconfig", str(stage.cluster.kubeconfig)]
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _TETHERED, *arguments],
        env={**os.environ, "POD_NAME": name, "POD_NAMESPACE": _HOME},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    stage.processes.enter_context(process)
    stage.processes.callback(process.kill)
    return process


def _configure(stage: Stage, *kinds: SyncEntry) -> None:
    spec = ConfigSpec(sync=Sync(sync_only=list(kinds)))
    stage.cluster.apply(Config(metadata=ObjectMeta(name="config"), spec=spec))


def _see(stage: Stage, result: str, generations: dict[str, int], *, failing: bool = False) -> None:
    def check() -> Config | None:
        config = stage.cluster.get(Config, "config")
        entries = (config.status.by_pod if config else None) or []
        seen = {each.id: each.observed_generation for each in entries}
        agreed = all(bool(each.errors) == failing for each in entries)
        return config if seen == generations and agreed else None

    for entry in stage.see(result, check, timeout=60).status.by_pod or ():
        errors = [error.type or error.message for error in entry.errors or ()]
        stage.show(entry.id, [f"generation {entry.observed_generation}", *errors])


def _leader(stage: Stage) -> str:
    (lease,) = stage.cluster.list(Lease)
    return (lease.spec.holder_identity or "").partition("_")[0]
