"""`kubekin new`, `kubekin dev` on what it makes, and the pages that teach an author to test."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest

from kubekin._controlplane.programs import find_programs
from kubekin._controlplane.waiting import wait
from tools.support import spawn

ROOT = Path(__file__).parents[2]


@pytest.fixture
def project(kubekin, tmp_path):
    assert kubekin("new", tmp_path / "shops").code == 0
    return tmp_path / "shops"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def passing_tests(folder, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")} | variables
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.sweep
def test_a_new_project_s_tests_pass_on_the_wheel_that_it_carries(project, tmp_path):
    lines = (project / "requirements.txt").read_text().splitlines()
    [wheel] = [project / line for line in lines if not line.startswith("#")]
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    [info] = (tmp_path / "site").glob("*.dist-info")
    assert any(each.startswith("msgspec") for each in PathDistribution(info).requires)
    assert {each.group for each in PathDistribution(info).entry_points} == {
        "console_scripts",
        "pytest11",
    }

    assert "4 passed" in passing_tests(project, PYTHONPATH=str(tmp_path / "site"))


@pytest.mark.sweep
def test_the_tutorial_s_code_passes_its_tests(project):
    children, tests = examples("tutorial.md")
    with (project / "main.py").open("a") as code:
        code.write(children)
    (project / "tests/test_expose.py").write_text(tests)
    assert "6 passed" in passing_tests(project)


def test_the_examples_of_testing_pass(tmp_path):
    for name in ("sites.py", "sites.yaml"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    (tmp_path / "test_sites.py").write_text("".join(examples("testing.md")))
    assert "2 passed" in passing_tests(tmp_path)


@pytest.mark.parametrize(("name", "message"), [("shops", "not empty"), ("My_Op", "as in 'my-op'")])
def test_new_refuses_and_loses_nothing(kubekin, project, name, message):
    (project / "main.py").write_text("mine")
    code, _, err = kubekin("new", project.parent / name)
    assert code == 2
    assert message in err
    assert [each.name for each in project.parent.iterdir()] == ["shops"]
    assert (project / "main.py").read_text() == "mine"


def test_dev_applies_explains_reloads_and_outlasts_mistakes(kubekin, project, tmp_path):
    log, code, sample = tmp_path / "log", project / "main.py", project / "sample.yaml"
    place = 0

    def shown(pattern):
        """Waits for output that follows all that was last waited for."""
        nonlocal place
        found = wait(lambda: re.compile(pattern).search(log.read_text(), place), timeout=60)
        place = found.end()
        return found

    arguments = ["dev", "main.py", "-f", "sample.yaml", "--debug-listen", ":0"]
    with spawn(*arguments, log=log, cwd=project) as process:
        try:
            kubeconfig = Path(shown(r"export KUBECONFIG=(\S+)\n")[1])
            url = shown(r"kubekin explain KIND/NAME --from (\S+)\n")[1]
            shown(r"create Deployment default/shop +\(deploy for Website default/shop, after start")

            edit(code, "\noperator =", "\noperator = =")
            shown(r"SyntaxError.*\n.*Waiting for the next save. The last version goes on running")
            edit(sample, "hello", "goodbye")
            shown(r"update Deployment .* after a change to ConfigMap default/shop-settings")
            edit(sample, "goodbye", "[")
            shown(r"sample.yaml, line \d+")

            source = code.read_text().replace("operator = =", "operator =")
            source = source.replace("    replicas: int", "    port: int = 80\n    replicas: int")
            source = source.replace("ctx.keep()", "pass")
            code.write_text(source.replace('name="web"', 'name=f"web{site.spec.port}"'))
            shown(r"installed the CRDs of Website\n.*reloaded shops")
            shown(r"update Deployment default/shop")
            assert (
                "Deployment default/shop" in kubekin("explain", "website/shop", "--from", url).out
            )

            mended = sample.read_text().replace("[", "goodbye")
            sample.write_text(mended.replace("settings: shop-settings", "settings: absent"))
            shown(r"delete Deployment .* for Website default/shop, after a change to Website")
        finally:
            process.send_signal(signal.SIGTERM)
            print(log.read_text())
    assert process.returncode == 0
    assert not kubeconfig.exists()
    assert len(re.findall(r"created? Deployment", log.read_text())) == 1
    assert "no operator answers" in kubekin("explain", "website/shop", "--from", url).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "there is no file absent.py"),
        (["main.py", "-f", "absent.yaml"], "cannot read absent.yaml"),
        (["main.py", "--debug-listen", "80"], "takes HOST:PORT"),
    ],
)
def test_dev_refuses_before_it_starts_anything(kubekin, project, monkeypatch, arguments, message):
    monkeypatch.chdir(project)
    code, out, err = kubekin("dev", *arguments)
    assert (code, out) == (2, "")
    assert message in err


def test_dev_shows_its_kubectl_when_the_path_has_none(project, monkeypatch):
    folder = project.parent / "assets"
    folder.mkdir()
    for server in filter(None, find_programs()[:3]):
        (folder / server.name).symlink_to(server)
    (folder / "kubectl").touch(0o755)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(folder))
    monkeypatch.setenv("PATH", str(project))
    log = project.parent / "log"
    with spawn("dev", "main.py", "--debug-listen", ":0", log=log, cwd=project) as process:
        try:
            wait(lambda: "Save a file" in log.read_text(), timeout=60)
        finally:
            process.terminate()
    assert f"alias kubectl={shlex.quote(str(folder / 'kubectl'))}\n" in log.read_text()


def test_dev_ends_on_an_unknown_flag_since_no_save_would_mend_it(project, tmp_path):
    log, arguments = tmp_path / "log", ["dev", "main.py", "--debug-listen", ":0", "--unknown"]
    with spawn(*arguments, log=log, cwd=project) as process:
        try:
            assert process.wait(60) == 2
        finally:
            process.terminate()
    assert "unrecognized arguments: --unknown" in log.read_text()
