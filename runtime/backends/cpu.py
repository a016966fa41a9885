"""Runs a bundle on ONNX Runtime's CPU provider."""

from typing import Any

import numpy as np
import onnxruntime

from edgenmt.runtime.arrays import Indices, Ints
from edgenmt.runtime.backends.base import Candidates, Hypotheses
from edgenmt.runtime.bundle import CHAR_DECODER_STEP_FILE, DECODER_STEP_FILE, ENCODER_FILE, Bundle
from edgenmt.runtime.errors import BackendError
from edgenmt.runtime.text.tokenizer import TokenBatch

_ENCODER_OUTPUTS = ["keys", "values", "mask", "h", "c", "o"]
_STEP_OUTPUTS = ["next_h", "next_c", "next_o", "best_scores", "best_ids", "attended"]
_SPELL_OUTPUTS = ["next_characters", "next_h", "next_c"]
_LOG_ERRORS_ONLY = 3


class CpuBackend:
    name = "cpu"

    def __init__(self, bundle: Bundle, threads: int) -> None:
        self.encoder = _open_session(bundle, ENCODER_FILE, threads)
        self.decoder = _open_session(bundle, DECODER_STEP_FILE, threads)
        self.speller = _open_session(bundle, CHAR_DECODER_STEP_FILE, threads) if bundle.tokenizer.speller else None

    def encode(self, source: TokenBatch) -> "CpuDecoding":
        inputs = {"source": source.ids, "lengths": source.lengths}
        if source.spellings is not None:
            inputs["spellings"] = source.spellings
        return CpuDecoding(self, dict(zip(_ENCODER_OUTPUTS, self.encoder.run(_ENCODER_OUTPUTS, inputs), strict=True)))


class CpuDecoding:
    def __init__(self, backend: CpuBackend, state: dict[str, Any]) -> None:
        self._decoder = backend.decoder
        self._speller: Any = backend.speller
        self._state = state
        self._spelling_state: dict[str, Any] = {}

    def step(self, hypotheses: Hypotheses, count: int, with_attention: bool) -> Candidates:
        state = self._state
        inputs = {
            **state,
            "tokens": hypotheses.tokens,
            "parents": hypotheses.parents,
            "scores": hypotheses.scores,
            "banned": hypotheses.banned,
            "count": np.array([count], np.int32),
        }
        if hypotheses.spellings is not None:
            inputs["spellings"] = hypotheses.spellings
        outputs = self._decoder.run([*_STEP_OUTPUTS, "attention"] if with_attention else _STEP_OUTPUTS, inputs)
        state["h"], state["c"], state["o"], scores, ids, attended = outputs[:6]
        return Candidates(scores, ids, attended, outputs[6] if with_attention else None)

    def keep(self, rows: Indices) -> None:
        self._state = {name: tensor[rows] for name, tensor in self._state.items()}

    def spell_step(self, characters: Ints, parents: Ints, first: bool) -> Ints:
        state = {"h": self._state["o"], "c": self._state["o"]} if first else self._spelling_state
        outputs = self._speller.run(_SPELL_OUTPUTS, {"characters": characters, "parents": parents, **state})
        next_characters: Ints = outputs[0]
        self._spelling_state = {"h": outputs[1], "c": outputs[2]}
        return next_characters


def _open_session(bundle: Bundle, name: str, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _LOG_ERRORS_ONLY
    # Each graph has its own threads; left spinning after a run, they would take the cores from the next graph's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Shapes change at almost every call, so a memory plan for each would only pile up.
    options.enable_mem_pattern = False
    graph = bundle.read_graph(name)
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        cause = " ".join(str(error).split())
        raise BackendError(
            f"onnxruntime {onnxruntime.__version__} cannot load {bundle.folder / name} ({cause}); upgrade onnxruntime"
        ) from error
