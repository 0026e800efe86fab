"""Replicas as real processes."""

import contextlib
import dataclasses
import http.client
import re
import signal
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from cli.support import started
from kubekin import Kind
from kubekin._controlplane.kubeconfig import Access
from kubekin._controlplane.waiting import wait
from kubekin._runtime.instance import Instance, Options
from kubekin.testing import Running

TESTS = Path(__file__).parents[1]
LEASE = Kind("coordination.k8s.io/v1", "Lease")
POD = Kind("v1", "Pod")
LONG_LEASE = 600  # no machine is slow enough to lose it


def fetch(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as client:
        client.request("GET", path)
        response = client.getresponse()
        return response.status, response.read().decode()


def work(cluster):
    return [write for write in cluster.writes() if write.resource != "leases"]


def running_with(operator, kubeconfig, **options):
    """An operator in a thread, with any of the options that `kubekin run` has."""
    options.setdefault("lease_duration", LONG_LEASE)
    running = Running(operator, kubeconfig)
    running._instance = Instance(operator, Options.of(kubeconfig, **options), None)
    return running


class Process:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text()

    def says(self, pattern):
        return wait(lambda: re.search(pattern, self.log), timeout=60)

    def get(self, path):
        return fetch(int(self.says(r"serving .* on 127\.0\.0\.1:(\d+)")[1]), path)

    def ready(self):
        wait(lambda: self.get("/readyz")[0] == 200)
        return self

    def metric(self, name, /, **labels):
        """The sum of the matching series, or None if there is none."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [s for family in families for s in family.samples if s.name == name]
        values = [s.value for s in samples if labels.items() <= s.labels.items()]
        return sum(values) if values else None

    @property
    def leads(self):
        return self.metric("leader_election_master_status") == 1

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def launcher(cluster, folder):
    """Gives `launch(target, name, *flags)`. A replica's own namespace is the test's.

    With `clock`, a Lease in `runtime.targets` takes that file's size for the time in seconds.
    """
    launched = []

    def launch(target, name, *flags, kubeconfig=None, pod=False, listen=True, clock=None):
        env = {"PYTHONPATH": str(TESTS), "POD_NAMESPACE": cluster.namespace}
        flags = (f"--lease-duration={LONG_LEASE}", *flags)
        if clock:
            clock.touch()
            env["LEASE_CLOCK"] = str(clock)
        if pod:
            env["POD_NAME"] = name
            spec = {"containers": [{"name": "main", "image": "image"}]}
            cluster.apply(
                {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
            )
        else:
            flags += ("--replica-id", name)
        flags += ("--listen", "127.0.0.1:0") * listen
        log = folder / f"{name}-{len(launched)}.log"
        command = started(
            log, target, *flags, "--kubeconfig", kubeconfig or cluster.kubeconfig, env=env
        )
        launched.append(Process(stack.enter_context(command), log))
        return launched[-1]

    with contextlib.ExitStack() as stack:
        yield launch
    for each in launched:
        print(each.log)  # pytest shows it after a failure


def kubeconfig_of(cluster, account, folder):
    """A kubeconfig with the token of a ServiceAccount in the test's namespace."""
    path = f"/api/v1/namespaces/{cluster.namespace}/serviceaccounts/{account}/token"
    token = cluster.request("POST", path, {"spec": {}})["status"]["token"]
    access = dataclasses.replace(Access.read(cluster.kubeconfig), token=token)
    return access.write(folder / f"{account}.kubeconfig")
