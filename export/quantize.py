"""Integer arithmetic for CPUs. Every scale is fixed at export, so no sentence can change another's rounding."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgenmt.export.builder import ONNX_RUNTIME_DOMAIN, GraphBuilder

# Without VNNI, x86 adds two products of a uint8 and an int8 in 16 bits. 2 * 255 * 63 fits, and 2 * 255 * 127 does not.
WEIGHT_LEVELS = 63
ZERO = 128  # of an activation
UNIT_SCALE = 1 / 127  # of `h`, `o` and the encoder's states, which lie in [-1, 1]


class Bytes(NamedTuple):
    """A uint8 value of the graph, which stands for (value - ZERO) * scale."""

    name: str
    scale: str


def scale_of(tensor: Tensor) -> float:
    return float(tensor.detach().abs().max().clamp(min=1e-12)) / 127


def to_bytes(tensor: Tensor, scale: float) -> Tensor:
    return (tensor.detach() / scale).round().clamp(-128, 127).add(ZERO).to(torch.uint8)


def table(graph: GraphBuilder, tensor: Tensor) -> Bytes:
    """Embeddings are stored as activations, so their rows go into a product as they are."""
    scale = scale_of(tensor)
    return Bytes(graph.constant(to_bytes(tensor, scale).numpy(), np.uint8), graph.constant(scale))


def as_stored(tensor: Tensor) -> Tensor:
    """What `table` keeps of it."""
    scale = scale_of(tensor)
    return (to_bytes(tensor, scale).float() - ZERO) * scale


def quantize(graph: GraphBuilder, value: str, scale: str | None = None) -> Bytes:
    scale = scale or graph.constant(UNIT_SCALE)
    return Bytes(graph.op("QuantizeLinear", value, scale, graph.constant(ZERO, np.uint8)), scale)


def dequantize(graph: GraphBuilder, value: Bytes) -> str:
    return graph.op("DequantizeLinear", value.name, value.scale, graph.constant(ZERO, np.uint8))


def channel_scales(weight: Tensor) -> Tensor:
    """For a weight of (..., outputs, inputs)."""
    return weight.detach().abs().amax(dim=-1).clamp(min=1e-12) / WEIGHT_LEVELS


def per_channel(graph: GraphBuilder, weight: Tensor) -> tuple[str, str]:
    """Integers of (..., inputs, outputs), and a scale for each output."""
    scales = channel_scales(weight)
    integers = (weight.detach() / scales.unsqueeze(-1)).round().transpose(-1, -2)
    return graph.constant(integers.numpy(), np.int8), graph.constant(scales.numpy())


def linear(graph: GraphBuilder, value: Bytes, weight: Tensor, bias: Tensor | None = None) -> str:
    return product(graph, value, *per_channel(graph, weight), "" if bias is None else graph.weight(bias))


def product(graph: GraphBuilder, value: Bytes, integers: str, scales: str, bias: str = "") -> str:
    inputs = [value.name, integers, value.scale, scales, graph.constant(ZERO, np.uint8)]
    if bias:
        inputs += ["", bias]
    return graph.op("MatMulIntegerToFloat", *inputs, domain=ONNX_RUNTIME_DOMAIN)
