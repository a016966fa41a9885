import pytest

from tests.runtime.apps.server.process import Server


@pytest.fixture(scope="session")
def server(starter_bundle, tmp_path_factory):
    with Server(starter_bundle, "--max-body-bytes", "200000", folder=tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    """The clients would otherwise send even a loopback request to a proxy that the machine names."""
    monkeypatch.setenv("no_proxy", "*")
