"""Small training runs."""

import json

import pytest
import torch

from edgenmt.export.exporter import export_bundle
from edgenmt.runtime import Translator
from edgenmt.toolkit.training.settings import TrainingSettings
from edgenmt.toolkit.training.train import train
from tests.tiny_models import PAIRS, write_corpus

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_cuda])]


def run(folder, pairs=PAIRS, dev=None, **options):
    src, tgt = write_corpus(folder, pairs)
    if dev:
        options["dev_src"], options["dev_tgt"] = write_corpus(folder, dev, "dev")
    defaults = {"out": folder / "checkpoint", "hidden_size": 48, "learning_rate": 0.01, "dropout": 0.0, "device": "cpu"}
    return train(TrainingSettings(src=src, tgt=tgt, **defaults | {"precision": "fp32"} | options))


def open_bundle(folder):
    export_bundle(folder / "checkpoint", folder / "bundle", "fp32")
    return Translator(folder / "bundle")


def read_record(checkpoint):
    return json.loads((checkpoint / "checkpoint.json").read_text())["training"]


def read_metrics(checkpoint):
    """Without what depends on the clock."""
    rows = map(json.loads, (checkpoint / "metrics.jsonl").read_text().splitlines())
    return [
        {name: value for name, value in row.items() if name not in ("minutes", "tokens_per_second")} for row in rows
    ]


def read_weights(checkpoint):
    return (checkpoint / "weights.safetensors").read_bytes()
