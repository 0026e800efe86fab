"""The command lines of the three servers."""

import os

from kubekin._controlplane.workspace import Workspace

# What deletion needs, and what fills in the built-in roles `view`, `edit` and `admin`.
CONTROLLERS = (
    "garbagecollector",
    "namespace",
    "pvc-protection",
    "pv-protection",
    "clusterrole-aggregation",
)


def loopback(port: int) -> str:
    return f"https://127.0.0.1:{port}"


def environment() -> dict[str, str]:
    """Ours, without what would configure etcd or point at another cluster."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ETCD_", "KUBERNETES_", "KUBECONFIG"))
    }
    # etcd 3.4 cannot be asked for progress, so a watch without a version would time out on a quiet
    # kind. Later releases drop this option; as a variable it is then ignored, not refused.
    return kept | {"ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL": "500ms"}


def etcd(files: Workspace, client_port: int, peer_port: int) -> list[str]:
    # Other users of the machine can reach loopback, so both ports ask for a certificate.
    tls = [
        flag
        for side in ("--", "--peer-")
        for flag in (
            f"{side}cert-file={files.credentials / 'etcd.crt'}",
            f"{side}key-file={files.credentials / 'etcd.key'}",
            f"{side}trusted-ca-file={files.credentials / 'etcd-ca.crt'}",
            f"{side}client-cert-auth",
        )
    ]
    return [
        f"--data-dir={files.data}",
        f"--listen-client-urls={loopback(client_port)}",
        f"--advertise-client-urls={loopback(client_port)}",
        f"--listen-peer-urls={loopback(peer_port)}",
        f"--initial-advertise-peer-urls={loopback(peer_port)}",
        f"--initial-cluster=default={loopback(peer_port)}",
        "--unsafe-no-fsync",
        # A lone member still waits for an election before it serves.
        "--heartbeat-interval=50",
        "--election-timeout=250",
        *tls,
    ]


def apiserver(files: Workspace, port: int, etcd_port: int) -> list[str]:
    credentials = files.credentials
    return [
        f"--etcd-servers={loopback(etcd_port)}",
        f"--etcd-cafile={credentials}/etcd-ca.crt",
        f"--etcd-certfile={credentials}/etcd.crt",
        f"--etcd-keyfile={credentials}/etcd.key",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        f"--cert-dir={credentials}",
        f"--tls-cert-file={credentials}/apiserver.crt",
        f"--tls-private-key-file={credentials}/apiserver.key",
        f"--client-ca-file={credentials}/ca.crt",
        f"--token-auth-file={credentials}/tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={credentials}/accounts.key",
        f"--service-account-signing-key-file={credentials}/accounts.key",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--disable-admission-plugins=ServiceAccount",
        "--allow-privileged",
    ]


def audit(files: Workspace) -> list[str]:
    return [
        f"--audit-policy-file={files.credentials / 'audit-policy.json'}",
        f"--audit-log-path={files.logs / 'audit.log'}",
        "--audit-log-maxsize=1000000",  # In megabytes: readers rely on its never being rotated.
    ]


def controller_manager(files: Workspace) -> list[str]:
    return [
        f"--kubeconfig={files.credentials / 'controller-manager.kubeconfig'}",
        f"--controllers={','.join(CONTROLLERS)}",
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ]
