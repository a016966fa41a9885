"""The encoder's embedding and LSTM in int8.

ONNX Runtime's int8 LSTM takes its scales from the smallest and largest value in the batch. So the input gets two extra
columns, and the state two extra units, that always hold the ends of the range. That fixes the scales.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edgenmt.export import quantize as int8
from edgenmt.export.builder import ONNX_RUNTIME_DOMAIN, GraphBuilder
from edgenmt.export.layers import both_directions, character_cnn, character_cnn_scale
from edgenmt.toolkit.model.characters import CharacterCNN

EXTRA_UNITS = 2
_SATURATED = 20.0  # sigmoid and tanh give 1 here


def embed(graph: GraphBuilder, embedding: nn.Embedding | CharacterCNN, ids: str, spellings: str) -> str:
    if isinstance(embedding, CharacterCNN):
        scale = character_cnn_scale(embedding)
        table = int8.quantize(graph, character_cnn(graph, embedding, spellings), graph.constant(scale)).name
        for end in (0, 255):
            table = graph.op("Pad", table, graph.integers(0, 0, 0, 1), graph.constant(end, np.uint8))
    else:
        scale = int8.scale_of(embedding.weight)
        ends = torch.tensor([0, 255], dtype=torch.uint8).expand(embedding.num_embeddings, 2)
        table = graph.constant(torch.cat([int8.to_bytes(embedding.weight, scale), ends], dim=1).numpy(), np.uint8)
    return int8.dequantize(graph, int8.Bytes(graph.op("Gather", table, ids), graph.constant(scale)))


def bidirectional_lstm(graph: GraphBuilder, lstm: nn.LSTM, embedded: str, lengths: str) -> list[str]:
    """Its outputs have `EXTRA_UNITS` at the end of each direction."""
    hidden = lstm.hidden_size

    def widen(gates: Tensor) -> Tensor:
        """From (2, 4 * hidden, inputs). The extra units read nothing, and nothing reads the extra inputs."""
        return functional.pad(gates.view(2, 4, hidden, -1), (0, EXTRA_UNITS, 0, EXTRA_UNITS)).flatten(1, 2)

    w, w_scales = int8.per_channel(graph, widen(both_directions(lstm, "weight_ih")))
    r, r_scales = int8.per_channel(graph, widen(both_directions(lstm, "weight_hh")))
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
