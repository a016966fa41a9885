"""Exports a checkpoint as a bundle, and keeps the bundle only if it agrees with PyTorch."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import torch

from edgenmt.export.builder import DeclaredGraphBuilder, WeightsFile
from edgenmt.export.decoder import (
    TokenGates,
    char_decoder_step_graph,
    decoder_step_graph,
    shortlist_step_graph,
    token_rows_graph,
)
from edgenmt.export.encoder import encoder_graph
from edgenmt.export.memory import build_memory
from edgenmt.export.samples import make_samples
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.bundle.bundle import BUNDLE, SAMPLES_FILE, Bundle, Precision
from edgenmt.runtime.bundle.graphs import declare_graphs
from edgenmt.runtime.bundle.known_words import KNOWN_WORDS_FILE
from edgenmt.runtime.bundle.shortlist import SHORTLIST_FILE
from edgenmt.runtime.errors import EdgeNMTError
from edgenmt.runtime.text.memory import MEMORY_FILE
from edgenmt.runtime.text.tokenizer import tokenizer_file
from edgenmt.runtime.verification import Agreement, verify_backend
from edgenmt.toolkit.checkpoint import CHECKPOINT, Model, load_checkpoint
from edgenmt.toolkit.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

# No shortlist is exported unless the vocabulary is this many times its common tokens: it would save too little.
_LEAST_VOCABULARY_RATIO = 3


class ExportError(EdgeNMTError, RuntimeError):
    """A newly exported bundle does not compute what its checkpoint does."""


@contextmanager
def as_bundle(folder: Path) -> Iterator[Path]:
    """Yield the folder of a bundle: `folder` itself, or a temporary export if it is a checkpoint."""
    if not (folder / CHECKPOINT.index_file).exists():
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        export_bundle(folder, bundle := Path(scratch, "bundle"), "fp32")
        yield bundle


@torch.no_grad()
def export_bundle(
    checkpoint: Path, out: Path, precision: Precision, memory: TrainingSettings | None = None
) -> Agreement:
    """Write the bundle of a checkpoint to `out`, and return how closely it agrees with PyTorch.

    `memory` names the corpus files of its translation memory.
    """
    model = load_checkpoint(checkpoint)
    BUNDLE.check_destination(out)
    fields = {**asdict(model.info), "precision": precision}
    graphs = declare_graphs(model.info, BUNDLE.version)
    token_gates = TokenGates(model)
    weights = WeightsFile()
    builder = partial(DeclaredGraphBuilder, precision=precision, weights=weights)
    files = {
        tokenizer_file(model.info.architecture): model.tokenizer.content,
        graphs.encoder.file: encoder_graph(builder(graphs.encoder), model.network),
        graphs.step.file: decoder_step_graph(builder(graphs.step), model, token_gates),
        SAMPLES_FILE: make_samples(model),
    }
    if memory:
        shortlisted = model if shortlist_pays(model) else replace(model, shortlist=None)  # as the runtime will see it
        files[MEMORY_FILE] = build_memory(shortlisted, memory).serialize()
    if model.known_words:
        files[KNOWN_WORDS_FILE] = model.known_words.serialize()
    if graphs.char_step and (character_decoder := model.network.character_decoder):
        files[graphs.char_step.file] = char_decoder_step_graph(builder(graphs.char_step), character_decoder)
    if (shortlist := model.shortlist) and shortlist_pays(model):
        files[SHORTLIST_FILE] = shortlist.serialize()
        files[graphs.shortlist_step.file] = shortlist_step_graph(
            builder(graphs.shortlist_step), model, token_gates, shortlist
        )
        files[graphs.token_rows.file] = token_rows_graph(builder(graphs.token_rows), model, token_gates)
    elif shortlist:
        logger.info("the bundle gets no shortlist: it would hold over a third of the vocabulary, and save little")
    with BUNDLE.stage(out, fields, files | weights.files()) as staged:
        # The graphs define the model, and `cpu` is the native kernel where that can run.
        for backend in ("cpu-onnxruntime", "cpu") if precision == "int8" else ("cpu",):
            agreement = verify_backend(Bundle(staged), backend, BackendSettings())
            if not agreement.passed:
                remedy = f"export without --{precision}"
                if precision == "fp32":
                    remedy = "check the checkpoint and upgrade onnxruntime"
                raise ExportError(
                    f"the bundle's log-probabilities are up to {agreement.largest_gap:.3g} from PyTorch's "
                    f"(limit {agreement.tolerance}), so it was not written; {remedy}"
                )
    return agreement


def shortlist_pays(model: Model) -> bool:
    """Whether the model has a shortlist that would save enough time to go into its bundle."""
    size = len(model.tokenizer.target.tokens)
    return model.shortlist is not None and size >= _LEAST_VOCABULARY_RATIO * len(model.shortlist.common)
