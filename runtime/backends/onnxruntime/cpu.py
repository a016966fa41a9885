"""Runs a bundle on ONNX Runtime's CPU provider."""

import platform
import sys
from contextlib import nullcontext
from functools import cached_property

import onnxruntime

from edgenmt.runtime.backends.base import Backend, BackendSettings, Capacity, Decoding
from edgenmt.runtime.backends.onnxruntime.sessions import (
    CpuSteps,
    GraphSession,
    Resident,
    Session,
    load_graph,
    probe_provider,
)
from edgenmt.runtime.backends.onnxruntime.shortlist import LoadedShortlist, PackedStateSession, ShortlistedSteps
from edgenmt.runtime.backends.onnxruntime.single_sentence import CpuSingleSentenceDecoder, SingleSentenceSessions
from edgenmt.runtime.bundle.bundle import (
    SINGLE_BEAM_STEP_FILE,
    SINGLE_ENCODER_FILE,
    SINGLE_GREEDY_STEP_FILE,
    Bundle,
    reopen,
)
from edgenmt.runtime.bundle.graphs import Graph, encoder_uploads
from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.runtime.text.tokenizer import TokenBatch

# These bound the memory of a batch of long sentences, and of wide beams.
_BATCH_TOKENS = 2048
_BATCH_HYPOTHESES = 1024


def probe(settings: BackendSettings) -> str:
    probe_provider(_open_session)
    return platform.machine()


def load(bundle: Bundle, settings: BackendSettings) -> "CpuBackend":
    return CpuBackend(bundle, bundle.read_shortlist() if settings.shortlist else None, settings.threads)


def _open_session(graph: bytes, options: onnxruntime.SessionOptions) -> Session:
    return Session(graph, options, providers=["CPUExecutionProvider"])


def _open_planned(graph: bytes, options: onnxruntime.SessionOptions) -> Session:
    """Open a single-sentence graph. Its tensors are few and small, so a memory plan is quicker than an arena."""
    options.enable_mem_pattern = True
    options.enable_cpu_mem_arena = False
    return _open_session(graph, options)


class CpuBackend(Backend):
    """The `cpu` backend. Given a shortlist, it scores only that, and has a fast path for single sentences."""

    name = "cpu"

    def __init__(self, bundle: Bundle, shortlist: Shortlist | None, threads: int) -> None:
        def load(graph: Graph, kind: type[GraphSession] = GraphSession) -> GraphSession:
            return kind(graph, load_graph(bundle, graph.file, _open_session))

        graphs = bundle.graphs
        self._encoder = load(graphs.encoder)
        self._char_step = load(graphs.char_step) if graphs.char_step else None
        # A step's matmuls are too small to parallelise, so each thread takes a batch of its own.
        self._threads = threads
        self._shortlist = None
        if shortlist is None:
            self._step = load(graphs.step)
            self.step_graph = graphs.step
            return
        self._folder = bundle.folder.absolute()
        self._fingerprint = bundle.fingerprint
        self.step_graph = graphs.shortlist_step
        self._step = load(graphs.shortlist_step, GraphSession if bundle.version >= 3 else PackedStateSession)
        self._shortlist = LoadedShortlist(shortlist, bundle.tokenizer.target.tokens, load(graphs.token_rows))
        if bundle.version >= 2:
            files = SINGLE_ENCODER_FILE, SINGLE_GREEDY_STEP_FILE, SINGLE_BEAM_STEP_FILE
            encoder, greedy_step, beam_step = (load_graph(bundle, name, _open_planned) for name in files)
            sessions = SingleSentenceSessions(encoder, greedy_step, beam_step, self._char_step)
            self.single_sentence_decoder = CpuSingleSentenceDecoder(sessions, self._shortlist, bundle.tokenizer)

    def capacity(self, beam_size: int) -> Capacity:
        return Capacity(max(1, _BATCH_HYPOTHESES // beam_size), sys.maxsize, _BATCH_TOKENS, self._threads)

    def without_shortlist(self) -> "CpuBackend":
        return self._whole_vocabulary if self._shortlist else self

    @cached_property
    def _whole_vocabulary(self) -> "CpuBackend":
        return CpuBackend(reopen(self._folder, self._fingerprint), None, self._threads)

    def decode(self, source: TokenBatch, beam_size: int) -> "nullcontext[Decoding]":
        encoded: Resident = {}
        self._encoder.run(encoder_uploads(source), encoded)
        if self._shortlist is None:
            return nullcontext(CpuSteps(self._step, self._char_step, encoded))
        return nullcontext(ShortlistedSteps(self._step, self._char_step, encoded, self._shortlist, source, beam_size))
