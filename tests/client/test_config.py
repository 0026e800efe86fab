import pytest

from client.support import b64, kubectl, write_kubeconfig
from kubekin import KubekinError
from kubekin._client import config as config_module
from kubekin._client.config import load_config
from kubekin._client.proxies import proxy_for

SERVER = {"server": "https://127.0.0.1:6443"}
V1 = "client.authentication.k8s.io/v1"
FIRST = """
clusters:
- {name: shared, cluster: {server: "https://first.test/prefix/", certificate-authority: ca.crt}}
users:
- {name: shared, user: {tokenFile: ../token}}
contexts:
- {name: one, context: {cluster: shared, user: shared, namespace: first}}
"""
SECOND = """
current-context: two
clusters:
- {name: shared, cluster: {server: "https://second.test", tls-server-name: unmerged.test}}
- {name: own, cluster: {server: "https://[::1]:6443", tls-server-name: own.test}}
users:
- {name: shared, user: {token: second}}
contexts:
- {name: one, context: {cluster: own, user: shared, namespace: second}}
- {name: two, context: {cluster: shared, user: shared}}
"""


@pytest.mark.parametrize("context", [None, "one"])
@pytest.mark.parametrize("order", ["a missing b c", "c b a", "b empty a b"])
def test_merged_files_give_what_kubectl_sees(order, context, control_plane, tmp_path, monkeypatch):
    for name, text in {"a": FIRST, "b": SECOND, "c": "current-context: one", "empty": ""}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config").write_text(text)
    (tmp_path / "a/ca.crt").touch()
    (tmp_path / "token").write_text("first")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", ":".join(f"{name}/config" for name in order.split()))

    ours = load_config(context=context)

    view = kubectl(
        control_plane, "config", "view", "--minify", "--raw", f"--context={context or ''}"
    )
    cluster, user = view["clusters"][0]["cluster"], view["users"][0]["user"]
    assert ours.server == cluster["server"].rstrip("/")
    assert ours.tls_server_name == cluster.get("tls-server-name")
    assert ours.namespace == view["contexts"][0]["context"].get("namespace", "default")
    assert ours.token == user.get("token", "")
    assert ours.token_file == (tmp_path / "token" if "tokenFile" in user else None)
    assert ours.authority == (tmp_path / "a/ca.crt" if "certificate-authority" in cluster else None)


def test_sources_are_tried_in_order(tmp_path, monkeypatch):
    with pytest.raises(KubekinError, match="found no kubeconfig: give --kubeconfig"):
        load_config()

    monkeypatch.setattr(config_module, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "8443")
    with pytest.raises(KubekinError, match="automountServiceAccountToken"):
        load_config()
    (tmp_path / "token").write_text("t")
    (tmp_path / "namespace").write_text("mine\n")
    assert (load_config().server, load_config().namespace) == ("https://[::1]:8443", "mine")

    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "typo"))
    with pytest.raises(KubekinError, match="KUBECONFIG names no file"):
        load_config()
    monkeypatch.setenv("KUBECONFIG", "")
    write_kubeconfig(tmp_path / ".kube/config", {"server": "https://home.test"})
    assert load_config().server == "https://home.test"

    monkeypatch.setenv("KUBECONFIG", write_kubeconfig(tmp_path / "e", {"server": "https://e.test"}))
    assert load_config().server == "https://e.test"
    assert load_config(write_kubeconfig(tmp_path / "flag", SERVER)).server == SERVER["server"]


@pytest.mark.parametrize(
    ("cluster", "user", "named"),
    [
        ({"server": None}, {}, "server must be a URL"),
        ({"server": "example.test:6443"}, {}, "server must be a URL"),
        ({"server": "https://[::1"}, {}, "server must be a URL"),
        ({"server": "https://a.test:port"}, {}, "server must be a URL"),
        ({"server": "https://me:hunter2@a.test"}, {}, "server must hold no user"),
        ({"proxy-url": "socks5://me:hunter2@a.test"}, {}, "proxy-url"),
        ({"certificate-authority": "gone.crt"}, {}, "certificate-authority .*gone.crt is not"),
        ({"certificate-authority-data": "hunter2!"}, {}, "certificate-authority-data is not"),
        ({"certificate-authority": "a", "certificate-authority-data": "YQ=="}, {}, "both set"),
        ({"insecure-skip-tls-verify": "yes"}, {}, "insecure-skip-tls-verify must be true or"),
        ({"insecure-skip-tls-verify": True, "certificate-authority-data": "YQ=="}, {}, "contra"),
        ({}, {"auth-provider": {"name": "oidc"}}, "auth-provider is not supported"),
        ({}, {"username": "me", "password": "hunter2"}, "username is not supported"),
        ({}, {"token": ["hunter2"]}, "token must be a string"),
        ({}, {"client-certificate-data": "YQ=="}, "client-certificate needs its key"),
        ({}, {"client-certificate-data": "YQ==", "client-key": "hunter2" * 300}, "client-key is"),
        ({}, {"as-groups": ["admins"]}, "need a user"),
        ({}, {"as": "a\nb"}, "line break"),
        ({}, {"exec": {"apiVersion": f"{V1}alpha1", "command": "a"}}, "exec: apiVersion must be"),
        ({}, {"exec": {"apiVersion": V1}}, "command is missing"),
        ({}, {"exec": {"apiVersion": V1, "command": "a", "args": [1]}}, "args must be a list of"),
    ],
)
def test_a_bad_field_is_refused_by_name(cluster, user, named, tmp_path):
    path = write_kubeconfig(tmp_path / "config", SERVER | cluster, user)
    with pytest.raises(KubekinError, match=f"^{path}: .*{named}") as raised:
        load_config(path)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read the kubeconfig .*No such file"),
        ("", "sets no current-context"),
        ("just text", "is not a kubeconfig"),
        ("kind: Pod", "is not a kubeconfig"),
        ("users:\n- name: a\n  user: {token: 'hunter2}\n", "line 3: not valid YAML"),
        ("clusters: {a: b}", "clusters must be a list"),
        ("users: [{name: a}, {name: a}]", "two users are named 'a'"),
        ("current-context: b\ncontexts: [{name: a}]", "no context 'b'; give --context with .*'a'"),
        ("current-context: a\ncontexts: [{name: a, context: {cluster: c}}]", "cluster 'c' is not"),
    ],
)
def test_a_bad_file_gets_one_line(text, message, tmp_path):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(KubekinError, match=message) as raised:
        load_config(str(tmp_path / "config"))
    assert "\n" not in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_secrets_stay_out_of_the_repr(tmp_path):
    cluster = SERVER | {"proxy-url": "http://me:hunter2@a.test"}
    plugin = {"command": "a", "args": ["hunter2"], "env": [{"name": "A", "value": "hunter2"}]}
    for user in (
        {"token": "hunter2", "client-certificate-data": "YQ==", "client-key-data": b64(b"hunter2")},
        {"exec": {"apiVersion": V1, **plugin}},
    ):
        assert "hunter2" not in repr(load_config(write_kubeconfig(tmp_path / "c", cluster, user)))


def test_credentials_are_not_sent_in_the_clear(tmp_path):
    path = write_kubeconfig(tmp_path / "c", {"server": "http://a.test"}, {"token": "t"})
    assert load_config(path).token == ""


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("10.96.0.1", "", False),
        ("10.96.0.1", "a.test, 10.0.0.0/8", True),
        ("11.96.0.1", "10.0.0.0/8", False),
        ("[fd00::1]", "fd00::/8", True),
        ("[fd00::1]:6443", "[fd00::1]:6443", True),
        ("api.a.test", "A.test", True),
        ("api.a.test", "*.a.test", True),
        ("a.test", ".a.test", False),
        ("nota.test", "a.test", False),
        ("a.test:6443", "a.test:443", False),
        ("a.test", "a.test:443", True),
        ("a.test", "*", True),
        ("127.0.0.1", "", True),
        ("localhost", "", True),
    ],
)
def test_proxy_variables(host, no_proxy, direct, monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(f"https://{host}") == (None if direct else "http://proxy.test:3128")
