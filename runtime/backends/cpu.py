"""Runs a bundle on ONNX Runtime's CPU provider."""

import platform
from contextlib import nullcontext

import onnxruntime

from edgenmt.runtime.backends.base import BackendSettings, Capacity, Decoding
from edgenmt.runtime.backends.cpu_steps import CpuSteps
from edgenmt.runtime.backends.sessions import (
    ENCODER_OUTPUTS,
    Session,
    direct_run,
    encoder_inputs,
    load_graph,
    open_sessions,
    probe_provider,
)
from edgenmt.runtime.backends.shortlisted import LoneSentenceSteps, ShortlistedSteps, Shortlister
from edgenmt.runtime.bundle import TOKEN_ROWS_FILE, Bundle
from edgenmt.runtime.shortlist import Shortlist
from edgenmt.runtime.text.tokenizer import TokenBatch

# Bounds the memory of a batch of long sentences.
_BATCH_TOKENS = 2048


def probe(settings: BackendSettings) -> str:
    probe_provider(_open_session)
    return platform.machine()


def load(bundle: Bundle, settings: BackendSettings) -> "CpuBackend":
    return CpuBackend(bundle, bundle.read_shortlist() if settings.shortlist else None, settings.threads)


def _open_session(graph: bytes, options: onnxruntime.SessionOptions) -> Session:
    return Session(graph, options, providers=["CPUExecutionProvider"])


class CpuBackend:
    name = "cpu"

    def __init__(self, bundle: Bundle, shortlist: Shortlist | None, threads: int) -> None:
        self.sessions = open_sessions(bundle, _open_session, shortlisted=shortlist is not None)
        # A step's products are too small to divide, so each thread takes a batch of its own.
        self._capacity = Capacity(batch_tokens=_BATCH_TOKENS, batches=threads)
        self._shortlister = None
        if shortlist:
            token_rows = load_graph(bundle, TOKEN_ROWS_FILE, _open_session)
            self._shortlister = Shortlister(shortlist, bundle.tokenizer.target.tokens, token_rows)

    def capacity(self, beam_size: int) -> Capacity:
        return self._capacity

    def decode(self, source: TokenBatch, beam_size: int) -> "nullcontext[Decoding]":
        encoded = direct_run(self.sessions.encoder)(ENCODER_OUTPUTS, encoder_inputs(source), None)
        if self._shortlister is None:
            return nullcontext(CpuSteps(self.sessions, encoded))
        steps = LoneSentenceSteps if len(source.lengths) == 1 else ShortlistedSteps
        return nullcontext(steps(self.sessions, self._shortlister, source, encoded, beam_size))

    def warmup(self) -> None:
        """Any first batch does it."""

    def close(self) -> None:
        """The sessions go with the last reference to them."""
