"""Writes a bundle, and keeps it only if it agrees with PyTorch."""

from dataclasses import asdict
from pathlib import Path

from edgenmt.export.char_decoder_step import char_decoder_step_graph
from edgenmt.export.decoder_step import decoder_step_graph
from edgenmt.export.encoder import encoder_graph
from edgenmt.export.samples import make_samples
from edgenmt.runtime.backends import open_backend
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.bundle import (
    BUNDLE,
    CHAR_DECODER_STEP_FILE,
    DECODER_STEP_FILE,
    ENCODER_FILE,
    SAMPLES_FILE,
    Bundle,
    Precision,
)
from edgenmt.runtime.errors import EdgeNMTError
from edgenmt.runtime.samples import Agreement, measure_agreement
from edgenmt.runtime.text.tokenizer import tokenizer_file
from edgenmt.toolkit.checkpoint import load_checkpoint


class ExportError(EdgeNMTError, RuntimeError):
    """The new bundle does not compute what the checkpoint does."""


def export_bundle(checkpoint: Path, out: Path, precision: Precision) -> Agreement:
    model = load_checkpoint(checkpoint)
    BUNDLE.check_destination(out)
    files = {
        tokenizer_file(model.info.architecture): model.tokenizer.content,
        ENCODER_FILE: encoder_graph(model.network, precision),
        DECODER_STEP_FILE: decoder_step_graph(model, precision),
        SAMPLES_FILE: make_samples(model),
    }
    if model.network.character_decoder:
        files[CHAR_DECODER_STEP_FILE] = char_decoder_step_graph(model.network.character_decoder, precision)
    with BUNDLE.stage(out, {**asdict(model.info), "precision": precision}, files) as staged:
        bundle = Bundle(staged)
        agreement = measure_agreement(bundle, open_backend("cpu", bundle, BackendSettings()))
        if not agreement.passed:
            remedy = "export without --fp16" if precision == "fp16" else "check the checkpoint and upgrade onnxruntime"
            raise ExportError(
                f"the bundle's log-probabilities are up to {agreement.largest_gap:.3g} from PyTorch's "
                f"(limit {agreement.tolerance}), so it was not written; {remedy}"
            )
    return agreement
