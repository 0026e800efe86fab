import asyncio
import inspect
import os

import pytest

from kubekin._client.config import load_config


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run each `async def` test on a loop of its own, and fail it if it leaves a task behind."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters

    async def run():
        await pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names})
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(run())
    return True


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch, tmp_path):
    """Hide the developer's own kubeconfig, Pod and proxies."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in list(os.environ):
        if name.startswith(("KUBECONFIG", "KUBERNETES_", "POD_")) or name.upper().endswith(
            "_PROXY"
        ):
            monkeypatch.delenv(name)


@pytest.fixture
def config(control_plane):
    return load_config(str(control_plane.kubeconfig))


@pytest.fixture
def relayed(relay):
    return load_config(str(relay.kubeconfig))
