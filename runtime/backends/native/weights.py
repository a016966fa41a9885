"""Rearranges an int8 bundle's weights for the kernel, whose layers all have a width that is a multiple of 64.

A unit that is added as padding has zero weights, so its state stays zero and affects no other.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edgenmt.runtime.backends.native import _kernel
from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.bundle.weights import EXTRA_UNITS, StoredTensor
from edgenmt.runtime.text.tokenizer import Alphabet, Tokenizer

_PANEL = 64
_MOST_UNITS = 1 << 14
_FROM_ONNX_GATES = (0, 2, 3, 1)  # ONNX's order is input, output, forget, cell
_ITEM_BYTES = {"int8": 1, "uint8": 1, "float32": 4}
_PADDING = {"int8": 0, "uint8": 128, "float32": 0}  # each byte of a zero

# For each index along an axis of the kernel's tensor, the stored tensor's index, or -1 for padding.
Axis = Sequence[int]


class KernelWeights(NamedTuple):
    """The first arguments of `_kernel.load`."""

    tensors: dict[str, bytes]
    widths: tuple[int, int, int]
    source: tuple[int, int, int]
    target: tuple[int, int, int]


def arrange_weights(
    index: Mapping[str, StoredTensor], content: bytes, info: ModelInfo, tokenizer: Tokenizer
) -> KernelWeights:
    """Convert the tensors of a weights file. The kernel checks every offset, and the size and range of each result."""
    units = index["lstm_recurrent"].shape[1] - EXTRA_UNITS
    embedding, encoder, hidden = _axis(info.embedding_size), _axis(units), _axis(info.hidden_size)
    both_directions = _axis(units, range(2), EXTRA_UNITS)
    encoder_gates = _axis(units, _FROM_ONNX_GATES, EXTRA_UNITS)
    two_hidden, gates = _axis(info.hidden_size, range(2)), _axis(info.hidden_size, range(4))
    layout = _Layout(index, content)
    for number, direction in enumerate(("forward", "backward")):
        for kind, inputs in (("input", embedding), ("recurrent", encoder)):
            layout.add_linear(f"{direction}_{kind}", inputs, encoder_gates, f"lstm_{kind}", number)
    layout.add_linear("keys_and_values", both_directions, two_hidden)
    layout.add_linear("first_h", both_directions, hidden)
    layout.add_floats("first_c", both_directions, hidden)
    layout.add_linear("token_gates", embedding, gates)
    layout.add_linear("state_gates", two_hidden, gates)
    layout.add_linear("combine", hidden, hidden)
    target_tokens = len(tokenizer.target.tokens)
    layout.add_table("target", target_tokens, embedding)
    layout.add_table("output", target_tokens, hidden)
    for name in ("source", "target", "output", "first_h"):
        layout.add_floats(f"{name}.scale", [0], [0])
    if speller := tokenizer.speller:
        source = 0, *layout.add_cnn("source", speller.source, embedding)
        target = target_tokens, *layout.add_cnn("target", speller.target, embedding)
        alphabet = range(len(speller.target.tokens))
        layout.add_floats("character_gates", alphabet, gates)
        layout.add_linear("character_recurrent", hidden, gates)
        layout.add_linear("character_logits", hidden, alphabet)
    else:
        source, target = (len(tokenizer.source.tokens), 0, 0), (target_tokens, 0, 0)
        layout.add_table("source", source[0], embedding)
    return KernelWeights(layout.tensors, (len(embedding), len(encoder), len(hidden)), source, target)


def _axis(size: int, parts: Sequence[int] = (0,), extra: int = 0) -> Axis:
    """Map an axis of equal parts, such as an LSTM's gates. Each is stored as `size` units and `extra` unused ones."""
    if not 0 < size <= _MOST_UNITS:
        raise ValueError("a layer's width is out of range")
    starts = (part * (size + extra) for part in parts)
    return [index for start in starts for index in (*range(start, start + size), *[-1] * (-size % _PANEL))]


class _Layout:
    """Collects the kernel's tensors."""

    def __init__(self, index: Mapping[str, StoredTensor], content: bytes) -> None:
        self.tensors: dict[str, bytes] = {}
        self._index = index
        self._content = content
        self._tables: dict[tuple[int, int], bytes] = {}

    def add_linear(self, name: str, inputs: Axis, outputs: Axis, stored_as: str = "", layer: int = 0) -> None:
        """Add an int8 layer. It is stored as (layers, inputs, outputs), and the kernel takes (outputs, inputs)."""
        stored = stored_as or name
        *_, height, width = self._index[stored].shape
        rows = [-1 if row < 0 else (layer * height + row) * width for row in inputs]
        self.tensors[name] = self._gather(self._index[stored], outputs, rows)
        for part in (".scales", ".bias"):
            if vector := self._index.get(stored + part):
                self.tensors[name + part] = self._gather(vector, [layer * vector.shape[-1]], outputs)
        self.tensors.setdefault(f"{name}.bias", bytes(4 * len(outputs)))

    def add_floats(self, name: str, rows: Axis, columns: Axis) -> None:
        """Add a matrix that is used in fp32. A large one is stored in int8, with a scale for each column."""
        tensor = self._index[name]
        width = math.prod(tensor.shape[1:])
        self.tensors[name] = self._gather(tensor, [-1 if row < 0 else row * width for row in rows], columns)
        if scales := self._index.get(f"{name}.scales"):
            self.tensors[name] = _kernel.dequantize(self.tensors[name], self._gather(scales, [0], columns))

    def add_table(self, name: str, tokens: int, columns: Axis) -> None:
        """Add an embedding table. One that is tied to an earlier one shares its bytes."""
        table = self._index[f"{name}.table"]
        if (key := (table.offset, tokens)) not in self._tables:
            self._tables[key] = self._gather(table, range(0, tokens * table.shape[1], table.shape[1]), columns)
        self.tensors[f"{name}.table"] = self._tables[key]

    def add_cnn(self, side: str, alphabet: Alphabet, embedding: Axis) -> tuple[int, int]:
        """Add a character CNN, and return its alphabet's size and its number of input channels."""
        _, channels, width = self._index[f"{side}.convolution"].shape
        if not 0 < channels * width <= _MOST_UNITS:
            raise ValueError("the convolution's shape is out of range")
        window = [channel * width + position for position in range(width) for channel in range(channels)]
        self.add_floats(name := f"{side}.convolution", embedding, window)
        kernels = StoredTensor(0, "float32", [len(embedding), len(window)])
        starts = range(0, math.prod(kernels.shape), len(window))
        self.tensors[name] = _Layout({}, self.tensors[name])._gather(kernels, range(len(window)), starts)  # transposed
        self.add_floats(f"{side}.characters", range(len(alphabet.tokens)), range(channels))
        for layer in ("gate", "projection"):
            self.add_floats(f"{side}.{layer}", embedding, embedding)
        for layer in ("convolution", "gate", "projection"):
            self.add_floats(f"{side}.{layer}.bias", [0], embedding)
        return len(alphabet.tokens), channels

    def _gather(self, tensor: StoredTensor, rows: Axis, columns: Axis) -> bytes:
        """Return the matrix whose entry (i, j) is the tensor's item `rows[i] + columns[j]`."""
        sizes = tensor.offset, _ITEM_BYTES[tensor.dtype], _PADDING[tensor.dtype]
        return _kernel.gather(self._content, *sizes, list(rows), list(columns))
