"""Fixtures for the Python client's tests, each of which runs on the blocking client and on the async one."""

import asyncio
import importlib
import inspect
import subprocess
import sys

import harness
import pytest


class Blocking:
    """Makes the async client look like the blocking one."""

    def __init__(self, client, runner):
        self.client, self.runner = client, runner

    def __getattr__(self, name):
        def call(*args, **kwargs):
            result = getattr(self.client, name)(*args, **kwargs)
            return self.iterate(result) if inspect.isasyncgen(result) else self.runner.run(result)

        return call

    def iterate(self, events):
        async def step():
            return await anext(events, None)

        return iter(lambda: self.runner.run(step()), None)


@pytest.fixture(scope="session")
def python_client(tmp_path_factory):
    """The folder in which the Python client is installed from its wheel. It is put on `sys.path`."""
    wheels, site = tmp_path_factory.mktemp("wheels"), tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "wheel", *offline, "--wheel-dir", wheels, harness.ROOT / "clients/python"], check=True)
    subprocess.run([*pip, "install", *offline, "--root-user-action=ignore", "-t", site, *wheels.iterdir()], check=True)
    sys.path.insert(0, str(site))
    return site


@pytest.fixture
def toolgate(python_client):
    module = importlib.import_module("toolgate")
    assert module.__file__.startswith(str(python_client))
    return module


@pytest.fixture(params=["blocking", "async"])
def connect(request, toolgate, gateway):
    """Makes clients, which reach this module's gateway unless they are given another."""
    clients = []
    with asyncio.Runner() as runner:

        def make(url=gateway.url, api_key=gateway.key, **settings):
            if request.param == "blocking":
                clients.append(toolgate.Toolgate(url, api_key, **settings))
            else:
                clients.append(Blocking(toolgate.AsyncToolgate(url, api_key, **settings), runner))
            return clients[-1]

        yield make
        for client in clients:
            client.close() if request.param == "blocking" else client.aclose()
