"""Steps on the CPU that score the whole vocabulary, and spelling."""

from abc import ABC, abstractmethod
from typing import Any

from edgenmt.runtime.arrays import Indices, Ints
from edgenmt.runtime.backends.base import Candidates, Hypotheses
from edgenmt.runtime.backends.sessions import ENCODER_OUTPUTS, Session, Sessions, direct_run, step_inputs

_STEP_OUTPUTS = ["next_h", "next_c", "next_o", "best_scores", "best_ids", "attended"]
_SPELL_OUTPUTS = ["next_characters", "next_h", "next_c"]


class CpuSpelling(ABC):
    def __init__(self, speller: Session) -> None:
        self._speller = speller
        self._spelling_state: dict[str, Any] = {}

    def spell_step(self, characters: Ints, parents: Ints, first: bool) -> Ints:
        state = dict.fromkeys("hc", self._last_o()) if first else self._spelling_state
        inputs = {"characters": characters, "parents": parents, **state}
        outputs = direct_run(self._speller)(_SPELL_OUTPUTS, inputs, None)
        next_characters: Ints = outputs[0]
        self._spelling_state = {"h": outputs[1], "c": outputs[2]}
        return next_characters

    @abstractmethod
    def _last_o(self) -> Any: ...


class CpuSteps(CpuSpelling):
    def __init__(self, sessions: Sessions, encoded: list[Any]) -> None:
        super().__init__(sessions.speller)
        self._run, self._state = direct_run(sessions.decoder), dict(zip(ENCODER_OUTPUTS, encoded, strict=True))

    def step(self, hypotheses: Hypotheses, count: int, with_attention: bool) -> Candidates:
        state, names = self._state, [*_STEP_OUTPUTS, "attention"] if with_attention else _STEP_OUTPUTS
        outputs = self._run(names, state | step_inputs(hypotheses, count), None)
        state["h"], state["c"], state["o"], scores, ids, attended = outputs[:6]
        return Candidates(scores, ids, attended, outputs[6] if with_attention else None)

    def keep(self, rows: Indices) -> None:
        self._state = {name: tensor[rows] for name, tensor in self._state.items()}

    def _last_o(self) -> Any:
        return self._state["o"]
