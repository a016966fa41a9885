import importlib
import os
import signal
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest

from edgenmt.runtime import Translator
from tests.tiny_models import ARCHITECTURES

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tiny models only lose time to a second thread

# Every run tries the same examples, and a slow machine fails none of them.
hypothesis.settings.register_profile(
    "edgenmt", derandomize=True, database=None, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("edgenmt")


class Exported(NamedTuple):
    architecture: str
    checkpoint: Path
    fp32: Path
    fp16: Path
    int8: Path


def skip_outside_ci(reason):
    """CI installs everything but a GPU, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def import_or_skip_outside_ci(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return skip_outside_ci(f"{name} is not installed, and may have no build for this system")


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_works():
    """A background job starts with SIGINT ignored, and so would every process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def engine_cache(tmp_path_factory, monkeypatch):
    """No test sees another's engines, or the user's."""
    folder = tmp_path_factory.mktemp("engines") / "cache"
    monkeypatch.setenv("EDGENMT_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    if folder := os.environ.get("EDGENMT_TEST_MODELS"):
        return Path(folder)
    from tests.random_models import export_test_models

    return export_test_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session", params=ARCHITECTURES)
def random_model(request, models):
    return Exported(request.param, *(models / request.param / part for part in Exported._fields[1:]))


@pytest.fixture(scope="session")
def starter_bundle(models):
    return models / "starter"


@pytest.fixture(scope="session")
def int8_starter_bundle(models):
    return models / "int8-starter"


@pytest.fixture(scope="session")
def starter(starter_bundle):
    with Translator(starter_bundle, backend="cpu") as translator:
        yield translator
