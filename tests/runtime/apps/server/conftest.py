import pytest

from tests.runtime.apps.server.process import WARNING_BUNDLE, Server
from tests.tiny_models import relabelled


@pytest.fixture(scope="session")
def server(starter_bundle, tmp_path_factory):
    with Server(starter_bundle, "--max-body-bytes", "200000", folder=tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def two_way(tmp_path_factory):
    """A server for Spanish to English, with a model that warns of unknown words, and for English to Spanish."""
    folder = tmp_path_factory.mktemp("two-way")
    with Server(WARNING_BUNDLE, relabelled(folder, "en", "es"), folder=folder) as running:
        yield running


@pytest.fixture(scope="session")
def pivoting(tmp_path_factory):
    """A server for Spanish to English and English to German, though both models have learnt only the first."""
    folder = tmp_path_factory.mktemp("pivoting")
    with Server(WARNING_BUNDLE, relabelled(folder, "en", "de"), folder=folder) as running:
        yield running


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    """The clients would otherwise send even a loopback request to a proxy that the machine names."""
    monkeypatch.setenv("no_proxy", "*")
