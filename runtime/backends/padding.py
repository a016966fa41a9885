"""Adapts the search's batch, which shrinks as sentences finish, to a GPU batch whose shape never changes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgenmt.runtime.arrays import Indices
from edgenmt.runtime.backends.base import Steps
from edgenmt.runtime.bundle.graphs import Arrays, Graph, Role, Tensor
from edgenmt.runtime.text.tokenizer import TokenBatch


class PaddedDecoding:
    """Pads each decoder step's inputs to a fixed GPU batch, and picks the live sentences out of its outputs.

    Finished sentences and unused beam slots are computed and ignored, since moving their state would cost more. `batch`
    and `beam` are the device's sizes, which may be larger than the search's.
    """

    def __init__(self, graph: Graph, steps: Steps, source: TokenBatch, batch: int, beam: int) -> None:
        self._graph = graph
        self._steps = steps
        self._device_sizes = {"batch": batch, "beam": beam}
        self._rows = np.arange(len(source.lengths))  # the device's row for each of the search's
        self._live_sizes = {"source": source.ids.shape[1]}
        self._padded = [tensor for tensor in graph.inputs_of(Role.UPLOAD) if tensor.axes[0] == "batch"]
        self._size_inputs = graph.inputs_of(Role.SIZE)
        self._outputs = {tensor.name: tensor for tensor in graph.outputs}

    def step(self, uploads: Arrays, with_requested: bool) -> Arrays:
        self._live_sizes |= self._graph.axis_sizes(uploads)
        self._live_sizes |= {tensor.name: int(uploads[tensor.name][0]) for tensor in self._size_inputs}
        padded = {tensor.name: self._pad(tensor, uploads[tensor.name]) for tensor in self._padded}
        downloads = self._steps.step(uploads | padded, with_requested)
        return {name: array[self._live_part(self._outputs[name])] for name, array in downloads.items()}

    def keep(self, rows: Indices) -> None:
        self._rows = self._rows[rows]

    def spell_step(self, uploads: Arrays, first: bool) -> Arrays:
        if first:  # the parents count across the search's batch, and must count across the device's
            rows, slots = np.divmod(uploads["parents"], self._live_sizes["beam"])
            uploads = uploads | {"parents": (self._rows[rows] * self._device_sizes["beam"] + slots).astype(np.int32)}
        return self._steps.spell_step(uploads, first)

    def _pad(self, tensor: Tensor, array: NDArray[Any]) -> NDArray[Any]:
        padded = np.full(tensor.shape(self._live_sizes | self._device_sizes), tensor.padding, array.dtype)
        padded[self._live_part(tensor)] = array
        return padded

    def _live_part(self, tensor: Tensor) -> tuple[Any, ...]:
        """Return the NumPy index that selects the unpadded, unfinished part of one of the device's tensors."""
        return self._rows, *(slice(self._live_sizes.get(str(axis))) for axis in tensor.axes[1:])
