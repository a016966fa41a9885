"""The pieces that more than one graph needs."""

import numpy as np
import torch
from torch import Tensor, nn

from edgenmt.export import int8
from edgenmt.export.builder import GraphBuilder
from edgenmt.runtime.text.reserved import PAD, RESERVED_TOKENS
from edgenmt.toolkit.characters import KERNEL_WIDTH, CharacterCNN


def state_linear(graph: GraphBuilder, state: str, weight: Tensor, bias: Tensor | None = None) -> str:
    """For a value in [-1, 1], which int8 can round with a fixed scale."""
    if graph.is_int8:
        return int8.linear(graph, int8.quantize(graph, state), weight, bias)
    return graph.linear(state, weight, bias)


def both_directions(lstm: nn.LSTM, name: str) -> Tensor:
    """(2, 4 * hidden, ...), with the gates in ONNX's order."""
    return torch.stack([_in_onnx_order(getattr(lstm, f"{name}_l0{suffix}")) for suffix in ("", "_reverse")])


def _in_onnx_order(gates: Tensor) -> Tensor:
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4)
    return torch.cat([input_gate, output_gate, forget_gate, candidate])


def lstm_cell(graph: GraphBuilder, gates: str, c: str) -> tuple[str, str]:
    """The new h and c, from gates in PyTorch's order."""
    input_gate, forget_gate, candidate, output_gate = graph.ops("Split", 4, gates, axis=-1)
    kept = graph.op("Mul", graph.op("Sigmoid", forget_gate), c)
    added = graph.op("Mul", graph.op("Sigmoid", input_gate), graph.op("Tanh", candidate))
    c = graph.op("Add", kept, added)
    return graph.op("Mul", graph.op("Sigmoid", output_gate), graph.op("Tanh", c)), c


def character_cnn(graph: GraphBuilder, cnn: CharacterCNN, spellings: str) -> str:
    """(words, characters) to (words, embedding)."""
    is_real = graph.op("Greater", spellings, graph.constant(PAD, np.int32))
    real = graph.unsqueeze(graph.op("Cast", is_real, to=graph.real), 1)  # (words, 1, characters)
    embedded = graph.op("Transpose", graph.op("Gather", graph.weight(cnn.characters.weight), spellings), perm=[0, 2, 1])
    convolved = graph.op(
        "Conv",
        graph.op("Mul", embedded, real),
        *map(graph.weight, cnn.convolution.parameters()),
        kernel_shape=[KERNEL_WIDTH],
        pads=[KERNEL_WIDTH // 2] * 2,
    )
    pooled = graph.op("ReduceMax", graph.op("Mul", graph.op("Relu", convolved), real), axes=[2], keepdims=0)
    gate = graph.op("Sigmoid", graph.linear(pooled, cnn.gate.weight, cnn.gate.bias))
    projected = graph.op("Relu", graph.linear(pooled, cnn.projection.weight, cnn.projection.bias))
    return graph.op("Add", pooled, graph.op("Mul", gate, graph.op("Sub", projected, pooled)))


@torch.no_grad()
def character_cnn_scale(cnn: CharacterCNN) -> float:
    """An int8 scale for any word's embedding. Long random words reach further than real ones."""
    alphabet = range(len(RESERVED_TOKENS) - 1, cnn.characters.num_embeddings)
    words = torch.randint(alphabet.start, alphabet.stop, (1024, 16), generator=torch.Generator().manual_seed(0))
    return int8.scale_of(cnn(words))


def gather_hypotheses(graph: GraphBuilder, state: str, rows: str, hidden_size: int) -> str:
    """Pick from a (batch, beam, hidden) state by rows that are counted across the batch."""
    return graph.op("Gather", graph.reshape(state, -1, hidden_size), rows)
