"""The decoder's memory and state on the CPU, where a finished sentence leaves the batch."""

import numpy as np

from edgenmt.runtime.arrays import Indices
from edgenmt.runtime.backends.onnxruntime.sessions import SessionSteps
from edgenmt.runtime.bundle.graphs import Role


class CpuSteps(SessionSteps):
    def keep(self, rows: Indices) -> None:
        # The search fills the gaps with the last rows, so most rows stay where they are.
        moved = np.flatnonzero(rows != np.arange(len(rows)))
        origins = rows[moved]
        for tensor in self._step.graph.inputs_of(Role.MEMORY, Role.STATE):
            if tensor.axes[0] == "batch":
                array = self.resident[tensor.name]
                array[moved] = array[origins]
                self.resident[tensor.name] = array[: len(rows)]
