"""The shortlist's step for a lone sentence, on buffers that stay bound. Passing tensors is a quarter of such a step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import OrtValue

from edgenmt.runtime.backends.base import Hypotheses
from edgenmt.runtime.backends.sessions import Session

_FOR_EACH_SENTENCE = ("keys", "values", "mask", "token_gates", "own_rows")


class BoundStep:
    """Serves every step but the first, for one beam size and one thread."""

    def __init__(self, session: Session, beam: int, count: int, state: NDArray[Any]) -> None:
        self.shape = beam, count
        self._session, self._binding = session, session.io_binding()
        self._tokens, self._parents = np.zeros((1, beam), np.int32), np.zeros((1, beam), np.int32)
        self._scores = np.zeros((1, beam), np.float32)
        # The graph has gathered all of the old state before it writes the new, so one buffer holds both.
        self.state = np.zeros((beam, state.shape[1]), state.dtype)
        self._best_scores, self._best_columns = np.zeros((1, count), np.float32), np.zeros((1, count), np.int64)
        self._attention_by_length: dict[int, tuple[NDArray[np.float32], OrtValue]] = {}
        self._attention = np.zeros(0, np.float32)
        inputs = {"tokens": self._tokens, "parents": self._parents, "scores": self._scores[:, :, None]}
        outputs = {"next_state": self.state[None], "best_scores": self._best_scores, "best_columns": self._best_columns}
        constants = {"is_first": np.array(False), "count": np.array([count], np.int64)}
        for name, array in {**inputs, **constants, "state": self.state}.items():
            self.bind(name, array)
        self._outputs = {name: OrtValue.ortvalue_from_numpy(array) for name, array in outputs.items()}
        for name, value in self._outputs.items():
            self._binding.bind_ortvalue_output(name, value)

    def bind(self, name: str, array: NDArray[Any]) -> None:
        self._binding.bind_cpu_input(name, array)

    def take_over(self, inputs: dict[str, Any]) -> None:
        """Go on from the inputs that an ordinary step left."""
        for name in _FOR_EACH_SENTENCE:
            self._binding.bind_cpu_input(name, inputs[name])
        self.state[: len(inputs["state"])] = inputs["state"]
        if (length := inputs["mask"].shape[2]) not in self._attention_by_length:
            attention = np.zeros((1, self.shape[0], length), np.float32)
            self._attention_by_length[length] = attention, OrtValue.ortvalue_from_numpy(attention)
        self._attention, value = self._attention_by_length[length]
        self._binding.bind_ortvalue_output("attention", value)

    def run(self, hypotheses: Hypotheses) -> tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.float32]]:
        """Scores, columns and attention. The next run overwrites the columns."""
        self._tokens[...], self._parents[...], self._scores[...], _, spellings = hypotheses
        if spellings is not None:
            self.bind("spellings", spellings)
        self._session._sess.run_with_iobinding(self._binding._iobinding, None)  # as `direct_run`, without the checks
        return self._best_scores.copy(), self._best_columns, self._attention.copy()
