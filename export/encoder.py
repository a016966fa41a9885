"""Writes encoder.onnx, which turns source tokens into attention keys and values and the decoder's first state."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edgenmt.export import quantize
from edgenmt.export.builder import ONNX_RUNTIME_DOMAIN, DeclaredGraphBuilder, GraphBuilder
from edgenmt.export.layers import both_directions, character_cnn, character_cnn_scale, state_linear
from edgenmt.runtime.bundle.bundle import Precision
from edgenmt.runtime.bundle.graphs import Graph
from edgenmt.toolkit.model.characters import MASKED, CharacterCNN
from edgenmt.toolkit.model.seq2seq import Seq2Seq


class EncoderLayers:
    """Writes the encoder's layers, for both the batched graph and the single-sentence one."""

    def __init__(self, graph: GraphBuilder, network: Seq2Seq) -> None:
        self._graph = graph
        self._encoder = network.encoder
        self._embedding = network.source_embedding or network.vocabulary
        self._size = network.encoder_size
        self._extra = EXTRA_UNITS if graph.is_int8 else 0
        self.width = 2 * (self._size + self._extra)

    def lstm(self, source: str, lengths: str) -> list[str]:
        """Embed token ids of (source, batch) and run the bidirectional LSTM; return its states, last `h` and last `c`.

        An empty name for `lengths` means that there is no padding.
        """
        graph = self._graph
        embed, lstm = (_embed_int8, _lstm_int8) if graph.is_int8 else (_embed, _lstm)
        return lstm(graph, self._encoder.lstm, embed(graph, self._embedding, source, "spellings"), lengths)

    def memory(self, states: str) -> list[str]:
        """Project the encoder's states to the keys and values that the decoder attends to."""
        weight = torch.cat([self._weight_of(self._encoder.keys), self._weight_of(self._encoder.values)])
        return self._graph.ops("Split", 2, state_linear(self._graph, states, weight), axis=-1)

    def first_state(self, last_h: str, last_c: str) -> tuple[str, str]:
        """Project the encoder's last states to the decoder's first `h` and `c`."""
        h = state_linear(self._graph, last_h, self._weight_of(self._encoder.first_h))
        return h, self._graph.linear(last_c, self._weight_of(self._encoder.first_c))

    def _weight_of(self, layer: nn.Linear) -> Tensor:
        """Return a layer's weight, with zero columns for the int8 LSTM's extra units."""
        return functional.pad(layer.weight.view(-1, 2, self._size), (0, self._extra)).flatten(1)


def encoder_graph(declared: Graph, network: Seq2Seq, precision: Precision) -> bytes:
    graph = DeclaredGraphBuilder(declared, precision)
    layers = EncoderLayers(graph, network)
    states, last_h, last_c = layers.lstm(graph.op("Transpose", "source"), "lengths")
    keys, values = layers.memory(graph.reshape(graph.op("Transpose", states, perm=[2, 0, 1, 3]), 0, 0, layers.width))
    keys = graph.op("Transpose", keys, perm=[0, 2, 1])
    is_real = graph.op("Less", graph.positions("source", 1), graph.reshape("lengths", -1, 1, 1))
    mask = graph.op("Where", is_real, graph.constant(0), graph.constant(MASKED))
    h, c = layers.first_state(
        *(graph.reshape(graph.op("Transpose", last, perm=[1, 0, 2]), 0, 1, layers.width) for last in (last_h, last_c))
    )
    graph.set_outputs({"keys": keys, "values": values, "mask": mask, "h": h, "c": c, "o": graph.filled_like(h, 0)})
    return graph.serialize()


def _embed(graph: GraphBuilder, embedding: nn.Embedding | CharacterCNN, ids: str, spellings: str) -> str:
    if isinstance(embedding, CharacterCNN):
        return graph.op("Gather", character_cnn(graph, embedding, spellings), ids)
    return graph.op("Gather", graph.weight(embedding.weight), ids)


def _lstm(graph: GraphBuilder, lstm: nn.LSTM, embedded: str, lengths: str) -> list[str]:
    """Add the encoder's LSTM for a float bundle. It computes in fp32: TensorRT rejects an fp16 one with lengths."""
    biases = torch.cat([both_directions(lstm, "bias_ih"), both_directions(lstm, "bias_hh")], dim=1)
    weights = map(graph.weight, (both_directions(lstm, "weight_ih"), both_directions(lstm, "weight_hh"), biases))
    inputs = map(graph.to_fp32, (embedded, *weights))
    outputs = graph.ops("LSTM", 3, *inputs, lengths, hidden_size=lstm.hidden_size, direction="bidirectional")
    return [graph.from_fp32(output) for output in outputs]


# ONNX Runtime's int8 LSTM quantises by the range of each batch. Two extra inputs and units, held at the ends of the
# range, make that scale constant, so that a sentence's translation does not depend on its batch.
EXTRA_UNITS = 2
_SATURATED = 20.0  # sigmoid and tanh give 1 here


def _embed_int8(graph: GraphBuilder, embedding: nn.Embedding | CharacterCNN, ids: str, spellings: str) -> str:
    """Embed source tokens for the int8 LSTM, with `EXTRA_UNITS` more values that fix its quantisation range."""
    if isinstance(embedding, CharacterCNN):
        scale = character_cnn_scale(embedding)
        table = quantize.activation(graph, character_cnn(graph, embedding, spellings), graph.constant(scale)).name
        for end in (0, 255):
            table = graph.op("Pad", table, graph.integers(0, 0, 0, 1), graph.constant(end, np.uint8))
    else:
        scale = quantize.scale_of(embedding.weight)
        ends = torch.tensor([0, 255], dtype=torch.uint8).expand(embedding.num_embeddings, 2)
        table = graph.constant(torch.cat([quantize.to_uint8(embedding.weight, scale), ends], dim=1).numpy(), np.uint8)
    return quantize.dequantize(graph, quantize.Quantized(graph.op("Gather", table, ids), graph.constant(scale)))


def _lstm_int8(graph: GraphBuilder, lstm: nn.LSTM, embedded: str, lengths: str) -> list[str]:
    """Add the encoder's LSTM for an int8 bundle. Each direction's output ends with `EXTRA_UNITS` constant values."""
    hidden = lstm.hidden_size

    def widen(gates: Tensor) -> Tensor:
        """Pad gate weights of (2, 4 * hidden, inputs) with zeros, so that the extra units affect no other."""
        return functional.pad(gates.view(2, 4, hidden, -1), (0, EXTRA_UNITS, 0, EXTRA_UNITS)).flatten(1, 2)

    w, w_scales = quantize.per_channel(graph, widen(both_directions(lstm, "weight_ih")))
    r, r_scales = quantize.per_channel(graph, widen(both_directions(lstm, "weight_hh")))
    bias = (both_directions(lstm, "bias_ih") + both_directions(lstm, "bias_hh")).view(2, 4, hidden)
    # Input gate shut, output and forget gates open: the extra cells keep their first value.
    held = torch.tensor([-_SATURATED, _SATURATED, _SATURATED, 0]).view(1, 4, 1).expand(2, 4, EXTRA_UNITS)
    bias = torch.cat([bias, held], dim=2).flatten(1)
    ends = torch.tensor([0.0] * hidden + [-1, 1]).expand(2, 1, -1)
    first_h, first_c = (graph.constant((ends * size).numpy()) for size in (1, _SATURATED))
    if lengths:
        shape = graph.op("Concat", graph.op("Shape", lengths), graph.integers(1), axis=0)
        first_h, first_c = (graph.op("Expand", first, shape) for first in (first_h, first_c))
    zeros = graph.constant(np.zeros(bias.shape), np.int8)
    return graph.ops(
        "DynamicQuantizeLSTM",
        3,
        *(embedded, w, r, graph.constant(functional.pad(bias, (0, bias.shape[1])).numpy()), lengths),
        *(first_h, first_c, "", w_scales, zeros, r_scales, zeros),
        hidden_size=hidden + EXTRA_UNITS,
        direction="bidirectional",
        domain=ONNX_RUNTIME_DOMAIN,
    )
