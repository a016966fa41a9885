"""Runs a bundle on ONNX Runtime's CPU provider."""

from contextlib import nullcontext

import onnxruntime

from edgenmt.runtime.backends.base import Decoding
from edgenmt.runtime.backends.cpu import CpuBackend
from edgenmt.runtime.backends.onnxruntime.sessions import (
    CpuSteps,
    GraphSession,
    Resident,
    Session,
    load_graph,
    probe_provider,
)
from edgenmt.runtime.backends.onnxruntime.shortlist import LoadedShortlist, PackedStateSession, ShortlistedSteps
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.graphs import Graph, encoder_uploads
from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.runtime.text.tokenizer import TokenBatch


def probe_cpu_provider() -> None:
    probe_provider(_open_session)


def _open_session(graph: bytes, options: onnxruntime.SessionOptions) -> Session:
    return Session(graph, options, providers=["CPUExecutionProvider"])


class OnnxRuntimeBackend(CpuBackend):
    """The `cpu` backend on ONNX Runtime, which takes every precision and format version."""

    def __init__(self, bundle: Bundle, shortlist: Shortlist | None, threads: int) -> None:
        def load(graph: Graph, kind: type[GraphSession] = GraphSession) -> GraphSession:
            return kind(graph, load_graph(bundle, graph.file, _open_session))

        super().__init__(bundle, shortlist, threads)
        graphs = bundle.graphs
        self._encoder = load(graphs.encoder)
        self._char_step = load(graphs.char_step) if graphs.char_step else None
        self._step = load(self.step_graph, PackedStateSession if shortlist and bundle.version < 3 else GraphSession)
        target_tokens = bundle.tokenizer.target.tokens
        self._shortlist = LoadedShortlist(shortlist, target_tokens, load(graphs.token_rows)) if shortlist else None

    def decode(self, source: TokenBatch, beam_size: int) -> "nullcontext[Decoding]":
        encoded: Resident = {}
        self._encoder.run(encoder_uploads(source), encoded)
        if self._shortlist is None:
            return nullcontext(CpuSteps(self._step, self._char_step, encoded))
        return nullcontext(ShortlistedSteps(self._step, self._char_step, encoded, self._shortlist, source, beam_size))
