"""Neural network layers, written as ONNX operators, that several graphs use."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgenmt.export import quantize
from edgenmt.export.builder import GraphBuilder
from edgenmt.runtime.text.reserved import PAD, RESERVED_TOKENS
from edgenmt.toolkit.model.characters import KERNEL_WIDTH, MASKED, CharacterCNN

ROW_MULTIPLE = 8  # what tensor cores want of a matmul's sizes


def state_linear(graph: GraphBuilder, state: str, weight: Tensor, bias: Tensor | None = None, *, name: str) -> str:
    """Add a linear layer whose input lies in [-1, 1], so that int8 can quantise it with a fixed scale."""
    if graph.is_int8:
        return quantize.linear(graph, quantize.activation(graph, state), weight, bias, name=name)
    return graph.linear(state, weight, bias)


def token_table(graph: GraphBuilder, table: Tensor) -> str:
    """Add a float matrix that has a row for each token, padded with rows of zeros to a multiple of 8.

    TensorRT would otherwise pad it for the logits, and hold that copy beside the tied embedding table.
    """
    return graph.weight(functional.pad(table, (0, 0, 0, -len(table) % ROW_MULTIPLE)))


def both_directions(lstm: nn.LSTM, name: str) -> Tensor:
    """Stack one parameter of a bidirectional LSTM as (2, 4 * hidden, ...), with the gates in ONNX's order."""
    return torch.stack([_in_onnx_order(getattr(lstm, f"{name}_l0{suffix}")) for suffix in ("", "_reverse")])


def _in_onnx_order(gates: Tensor) -> Tensor:
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4)
    return torch.cat([input_gate, output_gate, forget_gate, candidate])


def lstm_cell(graph: GraphBuilder, gates: str, c: str) -> tuple[str, str]:
    """Add an LSTM cell, and return its new `h` and `c`. `gates` are the pre-activations, in PyTorch's order."""
    input_gate, forget_gate, candidate, output_gate = graph.ops("Split", 4, gates, axis=-1)
    kept = graph.op("Mul", graph.op("Sigmoid", forget_gate), c)
    added = graph.op("Mul", graph.op("Sigmoid", input_gate), graph.op("Tanh", candidate))
    c = graph.op("Add", kept, added)
    return graph.op("Mul", graph.op("Sigmoid", output_gate), graph.op("Tanh", c)), c


def character_cnn(graph: GraphBuilder, cnn: CharacterCNN, side: str) -> str:
    """Embed the source or target words of the graph's `spellings`: (words, characters) to (words, embedding)."""
    # One more channel marks padding, and the convolution turns it into a value that cannot be the maximum. A mask
    # after the convolution would need a second copy of its output, by far the graph's largest tensor.
    extra = 2  # with an odd number of channels, TensorRT would copy the input to pad it
    table = functional.pad(cnn.characters.weight, (0, extra))  # (alphabet, channels)
    table[PAD] = 0
    table[PAD, -1] = 1
    kernels = functional.pad(cnn.convolution.weight, (0, 0, 0, extra))  # (embedding, channels, width)
    kernels[:, -1, KERNEL_WIDTH // 2] = MASKED
    assert cnn.convolution.bias is not None
    convolved = graph.op(
        "Conv",
        graph.op(
            "Transpose", graph.op("Gather", graph.weight(table, f"{side}.characters"), "spellings"), perm=[0, 2, 1]
        ),
        graph.weight(kernels, f"{side}.convolution"),
        graph.weight(cnn.convolution.bias, f"{side}.convolution.bias"),
        kernel_shape=[KERNEL_WIDTH],
        pads=[KERNEL_WIDTH // 2] * 2,
    )
    # TensorRT's convolution writes the channels last, so this transpose saves it a copy.
    by_position = graph.op("Transpose", convolved, perm=[0, 2, 1])  # (words, characters, embedding)
    pooled = graph.op("Relu", graph.op("ReduceMax", by_position, axes=[1], keepdims=0))
    gate = graph.op("Sigmoid", graph.linear(pooled, cnn.gate.weight, cnn.gate.bias, f"{side}.gate"))
    projected = graph.op("Relu", graph.linear(pooled, cnn.projection.weight, cnn.projection.bias, f"{side}.projection"))
    return graph.op("Add", pooled, graph.op("Mul", gate, graph.op("Sub", projected, pooled)))


@torch.no_grad()
def character_cnn_scale(cnn: CharacterCNN) -> float:
    """Return an int8 scale that covers the character CNN's outputs, from long random words, which give the largest."""
    alphabet = range(len(RESERVED_TOKENS) - 1, cnn.characters.num_embeddings)
    words = torch.randint(alphabet.start, alphabet.stop, (1024, 16), generator=torch.Generator().manual_seed(0))
    return quantize.scale_of(cnn(words))


def gather_hypotheses(graph: GraphBuilder, state: str, rows: str) -> str:
    """Gather hypotheses from a state of (batch, beam, width), by their flat indices into (batch, beam)."""
    return graph.op("Gather", graph.op("Flatten", state, axis=2), rows)
