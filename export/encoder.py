"""Writes encoder.onnx, which turns source tokens into attention keys and values and the decoder's first state."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edgenmt.export import quantize
from edgenmt.export.builder import ONNX_RUNTIME_DOMAIN, DeclaredGraphBuilder, GraphBuilder
from edgenmt.export.layers import both_directions, character_cnn, character_cnn_scale, state_linear, token_table
from edgenmt.runtime.bundle.weights import EXTRA_UNITS
from edgenmt.toolkit.model.characters import MASKED, CharacterCNN
from edgenmt.toolkit.model.seq2seq import Seq2Seq

_SATURATED = 20.0  # sigmoid and tanh give 1 here


def encoder_graph(graph: DeclaredGraphBuilder, network: Seq2Seq) -> bytes:
    encoder, size = network.encoder, network.encoder_size
    embed, lstm, extra = (_embed_int8, _lstm_int8, EXTRA_UNITS) if graph.is_int8 else (_embed, _lstm, 0)
    width = 2 * (size + extra)

    def weight_of(layer: nn.Linear) -> Tensor:
        """Return a layer's weight, with zero columns for the int8 LSTM's extra units."""
        return functional.pad(layer.weight.view(-1, 2, size), (0, extra)).flatten(1)

    embedded = embed(graph, network.source_embedding or network.vocabulary, graph.op("Transpose", "source"))
    states, *last = lstm(graph, encoder.lstm, embedded)
    states = graph.reshape(graph.op("Transpose", states, perm=[2, 0, 1, 3]), 0, 0, width)
    both = torch.cat([weight_of(encoder.keys), weight_of(encoder.values)])
    keys, values = graph.ops("Split", 2, state_linear(graph, states, both, name="keys_and_values"), axis=-1)
    keys = graph.op("Transpose", keys, perm=[0, 2, 1])
    is_real = graph.op("Less", graph.positions("source", 1), graph.reshape("lengths", -1, 1, 1))
    mask = graph.op("Where", is_real, graph.constant(0), graph.constant(MASKED))
    last_h, last_c = (graph.reshape(graph.op("Transpose", each, perm=[1, 0, 2]), 0, 1, width) for each in last)
    h = state_linear(graph, last_h, weight_of(encoder.first_h), name="first_h")
    c = graph.linear(last_c, weight_of(encoder.first_c), name="first_c")
    graph.set_outputs({"keys": keys, "values": values, "mask": mask, "h": h, "c": c, "o": graph.filled_like(h, 0)})
    return graph.serialize()


def _embed(graph: GraphBuilder, embedding: nn.Embedding | CharacterCNN, ids: str) -> str:
    if isinstance(embedding, CharacterCNN):
        return graph.op("Gather", character_cnn(graph, embedding, "source"), ids)
    return graph.op("Gather", token_table(graph, embedding.weight), ids)


def _lstm(graph: GraphBuilder, lstm: nn.LSTM, embedded: str) -> list[str]:
    """Add the encoder's LSTM for a float bundle. It computes in fp32: TensorRT rejects an fp16 one with lengths."""
    biases = torch.cat([both_directions(lstm, "bias_ih"), both_directions(lstm, "bias_hh")], dim=1)
    weights = map(graph.weight, (both_directions(lstm, "weight_ih"), both_directions(lstm, "weight_hh"), biases))
    inputs = map(graph.to_fp32, (embedded, *weights))
    outputs = graph.ops("LSTM", 3, *inputs, "lengths", hidden_size=lstm.hidden_size, direction="bidirectional")
    return [graph.from_fp32(output) for output in outputs]


def _embed_int8(graph: GraphBuilder, embedding: nn.Embedding | CharacterCNN, ids: str) -> str:
    """Embed source tokens for the int8 LSTM, with `EXTRA_UNITS` more values that fix its quantisation range."""
    if isinstance(embedding, CharacterCNN):
        scale = graph.constant(character_cnn_scale(embedding), name="source.scale")
        table = quantize.activation(graph, character_cnn(graph, embedding, "source"), scale)
    else:
        table = quantize.table(graph, embedding.weight, "source")
    embedded = graph.op("Gather", table.name, ids)  # (source, batch, embedding)
    for end in (0, 255):
        embedded = graph.op("Pad", embedded, graph.integers(0, 0, 0, 0, 0, 1), graph.constant(end, np.uint8))
    return quantize.dequantize(graph, table._replace(name=embedded))


def _lstm_int8(graph: GraphBuilder, lstm: nn.LSTM, embedded: str) -> list[str]:
    """Add the encoder's LSTM for an int8 bundle. Each direction's output ends with `EXTRA_UNITS` constant values."""
    hidden = lstm.hidden_size

    def widen(gates: Tensor) -> Tensor:
        """Pad gate weights of (2, 4 * hidden, inputs) with zeros, so that the extra units affect no other."""
        return functional.pad(gates.view(2, 4, hidden, -1), (0, EXTRA_UNITS, 0, EXTRA_UNITS)).flatten(1, 2)

    w, w_scales = quantize.per_channel(graph, widen(both_directions(lstm, "weight_ih")), "lstm_input")
    r, r_scales = quantize.per_channel(graph, widen(both_directions(lstm, "weight_hh")), "lstm_recurrent")
    bias = (both_directions(lstm, "bias_ih") + both_directions(lstm, "bias_hh")).view(2, 4, hidden)
    # Input gate shut, output and forget gates open: the extra cells keep their first value.
    held = torch.tensor([-_SATURATED, _SATURATED, _SATURATED, 0]).view(1, 4, 1).expand(2, 4, EXTRA_UNITS)
    bias = torch.cat([bias, held], dim=2).flatten(1)
    ends = torch.tensor([0.0] * hidden + [-1, 1]).expand(2, 1, -1)
    first_h, first_c = (graph.constant((ends * size).numpy()) for size in (1, _SATURATED))
    shape = graph.op("Concat", graph.op("Shape", "lengths"), graph.integers(1), axis=0)
    first_h, first_c = (graph.op("Expand", first, shape) for first in (first_h, first_c))
    zeros = graph.constant(np.zeros(bias.shape), np.int8)
    return graph.ops(
        "DynamicQuantizeLSTM",
        3,
        *(
            embedded,
            w,
            r,
            graph.constant(functional.pad(bias, (0, bias.shape[1])).numpy(), name="lstm_input.bias"),
            "lengths",
        ),
        *(first_h, first_c, "", w_scales, zeros, r_scales, zeros),
        hidden_size=hidden + EXTRA_UNITS,
        direction="bidirectional",
        domain=ONNX_RUNTIME_DOMAIN,
    )
