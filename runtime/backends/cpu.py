"""Runs a bundle on ONNX Runtime's CPU provider."""

import platform
from contextlib import nullcontext
from typing import Any

import onnxruntime

from edgenmt.runtime.arrays import Indices, Ints
from edgenmt.runtime.backends.base import BackendSettings, Candidates, Capacity, Hypotheses
from edgenmt.runtime.backends.sessions import (
    ENCODER_OUTPUTS,
    Session,
    Sessions,
    encoder_inputs,
    open_sessions,
    probe_provider,
    step_inputs,
)
from edgenmt.runtime.bundle import Bundle
from edgenmt.runtime.text.tokenizer import TokenBatch

_STEP_OUTPUTS = ["next_h", "next_c", "next_o", "best_scores", "best_ids", "attended"]
_SPELL_OUTPUTS = ["next_characters", "next_h", "next_c"]


def probe(settings: BackendSettings) -> str:
    probe_provider(_open_session)
    return platform.machine()


def load(bundle: Bundle, settings: BackendSettings) -> "CpuBackend":
    return CpuBackend(open_sessions(bundle, settings.threads, _open_session))


def _open_session(graph: bytes, options: onnxruntime.SessionOptions) -> Session:
    return Session(graph, options, providers=["CPUExecutionProvider"])


class CpuBackend:
    name = "cpu"

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def capacity(self, beam_size: int) -> Capacity:
        return Capacity()

    def decode(self, source: TokenBatch, beam_size: int) -> "nullcontext[CpuDecoding]":
        outputs = self._sessions.encoder.run(ENCODER_OUTPUTS, encoder_inputs(source))
        return nullcontext(CpuDecoding(self._sessions, dict(zip(ENCODER_OUTPUTS, outputs, strict=True))))

    def warmup(self) -> None:
        """Any first batch does it."""

    def close(self) -> None:
        """The sessions go with the last reference to them."""


class CpuDecoding:
    def __init__(self, sessions: Sessions, state: dict[str, Any]) -> None:
        self._sessions, self._state = sessions, state
        self._spelling_state: dict[str, Any] = {}

    def step(self, hypotheses: Hypotheses, count: int, with_attention: bool) -> Candidates:
        state, names = self._state, [*_STEP_OUTPUTS, "attention"] if with_attention else _STEP_OUTPUTS
        outputs = self._sessions.decoder.run(names, state | step_inputs(hypotheses, count))
        state["h"], state["c"], state["o"], scores, ids, attended = outputs[:6]
        return Candidates(scores, ids, attended, outputs[6] if with_attention else None)

    def keep(self, rows: Indices) -> None:
        self._state = {name: tensor[rows] for name, tensor in self._state.items()}

    def spell_step(self, characters: Ints, parents: Ints, first: bool) -> Ints:
        state = {"h": self._state["o"], "c": self._state["o"]} if first else self._spelling_state
        outputs = self._sessions.speller.run(_SPELL_OUTPUTS, {"characters": characters, "parents": parents, **state})
        next_characters: Ints = outputs[0]
        self._spelling_state = {"h": outputs[1], "c": outputs[2]}
        return next_characters
