from pathlib import Path
from typing import NamedTuple

import pytest
import torch

from edgenmt.export.exporter import export_bundle
from edgenmt.runtime import Translator
from tests.tiny_models import ARCHITECTURES, STARTER, save_random_model


class Exported(NamedTuple):
    architecture: str
    checkpoint: Path
    fp32: Path
    fp16: Path


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    """Tiny models only lose time to a second thread."""
    torch.set_num_threads(1)


@pytest.fixture(scope="session", params=ARCHITECTURES)
def random_model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    checkpoint = save_random_model(folder / "checkpoint", request.param)
    for precision in ("fp32", "fp16"):
        export_bundle(checkpoint, folder / precision, precision)
    return Exported(request.param, checkpoint, folder / "fp32", folder / "fp16")


@pytest.fixture(scope="session")
def starter_bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("starter") / "bundle"
    export_bundle(STARTER, folder, "fp32")
    return folder


@pytest.fixture(scope="session")
def starter(starter_bundle):
    with Translator(starter_bundle) as translator:
        yield translator
