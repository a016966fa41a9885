"""Writes a bundle, and keeps it only if it agrees with PyTorch."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import torch

from edgenmt.export.char_decoder_step import char_decoder_step_graph
from edgenmt.export.decoder_step import decoder_step_graph
from edgenmt.export.encoder import encoder_graph
from edgenmt.export.gates import TokenGates
from edgenmt.export.lone_check import largest_lone_gap
from edgenmt.export.lone_sentence import lone_beam_step_graph, lone_encoder_graph, lone_greedy_step_graph
from edgenmt.export.samples import make_samples
from edgenmt.export.shortlist_step import shortlist_pays, shortlist_step_graph, token_rows_graph
from edgenmt.runtime.backends.cpu import CpuBackend
from edgenmt.runtime.bundle import (
    BUNDLE,
    CHAR_DECODER_STEP_FILE,
    DECODER_STEP_FILE,
    ENCODER_FILE,
    LENDERS,
    LONE_BEAM_STEP_FILE,
    LONE_ENCODER_FILE,
    LONE_GREEDY_STEP_FILE,
    SAMPLES_FILE,
    SHORTLIST_STEP_FILE,
    TOKEN_ROWS_FILE,
    Bundle,
    Precision,
)
from edgenmt.runtime.errors import EdgeNMTError
from edgenmt.runtime.samples import Agreement, measure_agreement, read_samples
from edgenmt.runtime.shortlist import SHORTLIST_FILE, Shortlist
from edgenmt.runtime.text.tokenizer import tokenizer_file
from edgenmt.toolkit.checkpoint import CHECKPOINT, load_checkpoint

logger = logging.getLogger(__name__)


class ExportError(EdgeNMTError, RuntimeError):
    """The new bundle does not compute what the checkpoint does."""


@contextmanager
def as_bundle(folder: Path) -> Iterator[Path]:
    """A bundle as it is, or a checkpoint exported for the time being."""
    if not (folder / CHECKPOINT.index_file).exists():
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        export_bundle(folder, bundle := Path(scratch, "bundle"), "fp32")
        yield bundle


@torch.no_grad()
def export_bundle(checkpoint: Path, out: Path, precision: Precision) -> Agreement:
    model = load_checkpoint(checkpoint)
    BUNDLE.check_destination(out)
    fields = {**asdict(model.info), "precision": precision}
    token_gates = TokenGates(model)
    files = {
        tokenizer_file(model.info.architecture): model.tokenizer.content,
        ENCODER_FILE: encoder_graph(model.network, precision),
        DECODER_STEP_FILE: decoder_step_graph(model, token_gates, precision).serialize(),
        SAMPLES_FILE: make_samples(model),
    }
    if model.network.character_decoder:
        files[CHAR_DECODER_STEP_FILE] = char_decoder_step_graph(model.network.character_decoder, precision)
    if model.shortlist and shortlist_pays(model):
        files[SHORTLIST_FILE] = model.shortlist.serialize()
        fields["shared_weights"] = {}
        for name, graph in (
            (SHORTLIST_STEP_FILE, shortlist_step_graph(model, token_gates, model.shortlist, precision)),
            (TOKEN_ROWS_FILE, token_rows_graph(model, token_gates, precision)),
            (LONE_ENCODER_FILE, lone_encoder_graph(model, precision)),
            (LONE_GREEDY_STEP_FILE, lone_greedy_step_graph(model, token_gates, model.shortlist, precision)),
            (LONE_BEAM_STEP_FILE, lone_beam_step_graph(model, token_gates, model.shortlist, precision)),
        ):
            files[name], fields["shared_weights"][name] = graph.serialize_borrowing(files[LENDERS[name]])
    elif model.shortlist:
        logger.info("the bundle gets no shortlist: it would hold over a third of the vocabulary, and save little")
    with BUNDLE.stage(out, fields, files) as staged:
        bundle = Bundle(staged)
        agreement = _check(bundle, None)
        if shortlist := bundle.read_shortlist():
            _check(bundle, _admitting_everything(shortlist, bundle))
    return agreement


def _check(bundle: Bundle, shortlist: Shortlist | None) -> Agreement:
    backend = CpuBackend(bundle, shortlist, threads=1)
    agreement = measure_agreement(bundle, backend, shortlisted=shortlist is not None)
    if agreement.passed and backend.lone_decoder:
        agreement = replace(agreement, largest_gap=largest_lone_gap(bundle, backend))
    if not agreement.passed:
        remedy = f"export without --{bundle.precision}"
        if bundle.precision == "fp32":
            remedy = "check the checkpoint and upgrade onnxruntime"
        raise ExportError(
            f"the bundle's log-probabilities are up to {agreement.largest_gap:.3g} from PyTorch's "
            f"(limit {agreement.tolerance}), so it was not written; {remedy}"
        )
    return agreement


def _admitting_everything(shortlist: Shortlist, bundle: Bundle) -> Shortlist:
    """With this list, the shortlist's graph must agree with PyTorch too."""
    others = sorted(set(range(len(bundle.tokenizer.target.tokens))) - set(shortlist.common))
    return Shortlist(shortlist.common, {sample["source_tokens"][0]: others for sample in read_samples(bundle)})
