"""int8 quantisation for CPUs. Every scale is fixed at export, so a translation does not depend on its batch."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgenmt.export.builder import ONNX_RUNTIME_DOMAIN, GraphBuilder

# Without VNNI, x86 adds two products of a uint8 and an int8 in 16 bits. 2 * 255 * 63 fits, and 2 * 255 * 127 does not.
WEIGHT_LEVELS = 63
ZERO_POINT = 128  # of an activation
UNIT_SCALE = 1 / 127  # of `h`, `o` and the encoder's states, which lie in [-1, 1]


class Quantized(NamedTuple):
    """A quantised uint8 value of a graph, which stands for (value - ZERO_POINT) * scale."""

    name: str
    scale: str


def scale_of(tensor: Tensor) -> float:
    return float(tensor.detach().abs().max().clamp(min=1e-12)) / 127


def to_uint8(tensor: Tensor, scale: float) -> Tensor:
    return (tensor.detach() / scale).round().clamp(-128, 127).add(ZERO_POINT).to(torch.uint8)


def table(graph: GraphBuilder, tensor: Tensor, name: str, scale: float | None = None) -> Quantized:
    """Add an embedding table, quantised like an activation so that its rows can go straight into a matmul."""
    scale = scale or scale_of(tensor)
    integers = graph.constant(to_uint8(tensor, scale).numpy(), np.uint8, f"{name}.table")
    return Quantized(integers, graph.constant(scale, name=f"{name}.scale"))


def rounded(tensor: Tensor) -> Tensor:
    """Return an embedding table as it is after quantising and dequantising it."""
    scale = scale_of(tensor)
    return (to_uint8(tensor, scale).float() - ZERO_POINT) * scale


def activation(graph: GraphBuilder, value: str, scale: str | None = None) -> Quantized:
    """Quantise an activation to uint8. The default scale suits values in [-1, 1]."""
    scale = scale or graph.constant(UNIT_SCALE)
    return Quantized(graph.op("QuantizeLinear", value, scale, graph.constant(ZERO_POINT, np.uint8)), scale)


def dequantize(graph: GraphBuilder, value: Quantized) -> str:
    return graph.op("DequantizeLinear", value.name, value.scale, graph.constant(ZERO_POINT, np.uint8))


def channel_scales(weight: Tensor) -> Tensor:
    """Return a quantisation scale for each output channel of a weight of (..., outputs, inputs)."""
    return weight.detach().abs().amax(dim=-1).clamp(min=1e-12) / WEIGHT_LEVELS


def per_channel(graph: GraphBuilder, weight: Tensor, name: str) -> tuple[str, str]:
    """Add a weight as int8 constants of (..., inputs, outputs), and a scale for each output channel."""
    scales = channel_scales(weight)
    integers = (weight.detach() / scales.unsqueeze(-1)).round().transpose(-1, -2)
    return graph.constant(integers.numpy(), np.int8, name), graph.constant(scales.numpy(), name=f"{name}.scales")


def linear(graph: GraphBuilder, value: Quantized, weight: Tensor, bias: Tensor | None = None, *, name: str) -> str:
    added = "" if bias is None else graph.constant(bias.detach().numpy(), name=f"{name}.bias")
    return matmul(graph, value, *per_channel(graph, weight, name), added)


def matmul(graph: GraphBuilder, value: Quantized, integers: str, scales: str, bias: str = "") -> str:
    """Multiply a quantised activation by int8 weights, with a result in fp32."""
    inputs = [value.name, integers, value.scale, scales, graph.constant(ZERO_POINT, np.uint8)]
    if bias:
        inputs += ["", bias]
    return graph.op("MatMulIntegerToFloat", *inputs, domain=ONNX_RUNTIME_DOMAIN)
