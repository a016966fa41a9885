"""Writes an ONNX graph node by node. Nothing is traced, so no example's shape can be frozen into it."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from edgenmt.runtime.bundle.bundle import Precision
from edgenmt.runtime.bundle.graphs import Axes, Graph
from edgenmt.runtime.errors import InputError

# The newest that TensorRT 10.3, and so JetPack 6, is sure to take.
OPSET = 17
IR_VERSION = 8

ONNX_RUNTIME_DOMAIN = "com.microsoft"  # int8 graphs alone use it
_LARGE_WEIGHT = 1 << 14  # values

FLOAT = TensorProto.FLOAT
INT = TensorProto.INT32


class GraphBuilder:
    """Builds one ONNX graph at one precision. Its methods take and return the names of values in the graph."""

    def __init__(self, name: str, precision: Precision) -> None:
        self.float_type = TensorProto.FLOAT16 if precision == "fp16" else FLOAT  # the type of weights and state
        self.is_int8 = precision == "int8"
        self._constants: dict[str, TensorProto] = {}
        self._float_dtype = helper.tensor_dtype_to_np_dtype(self.float_type)
        self._graph = helper.make_graph([], name, [], [])

    def input(self, name: str, element_type: int, shape: Axes) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def output(self, name: str, value: str, element_type: int, shape: Axes) -> None:
        """Make `value` an output of the graph, under `name`."""
        for node in self._graph.node:
            for names in (node.input, node.output):
                names[:] = [name if other == value else other for other in names]
        self._graph.output.append(helper.make_tensor_value_info(name, element_type, shape))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        """Add a constant. It is named by its content, so equal constants are stored once, also across two graphs."""
        tensor = numpy_helper.from_array(np.asarray(value, dtype or self._float_dtype))
        tensor.name = f"constant_{hashlib.sha256(tensor.SerializeToString()).hexdigest()[:16]}"
        return self._constants.setdefault(tensor.name, tensor).name

    def weight(self, tensor: Tensor) -> str:
        """Add a PyTorch weight as a constant, stored at the bundle's precision."""
        array = tensor.detach().numpy()
        if np.abs(array).max() > np.finfo(self._float_dtype).max:
            raise InputError("the checkpoint has weights too large for this precision; export it without --fp16")
        if not self.is_int8 or array.size < _LARGE_WEIGHT:
            return self.constant(array)
        # This weight is used in fp32. It is stored in int8 to save space, and dequantised at load.
        scales = np.abs(array).max(axis=0, keepdims=True).clip(min=1e-12) / 127
        integers = self.constant((array / scales).round(), np.int8)
        return self.op("Mul", self.op("Cast", integers, to=FLOAT), self.constant(scales))

    def integers(self, *values: int) -> str:
        """Add an int64 constant, such as a shape or a list of axes."""
        return self.constant(values, np.int64)

    def op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add an ONNX operator that has one output."""
        return self.ops(operator, 1, *inputs, **attributes)[0]

    def ops(self, operator: str, outputs: int, *inputs: str, **attributes: Any) -> list[str]:
        """Add an ONNX operator that has this many outputs."""
        name = f"{operator}_{len(self._graph.node)}"
        names = [f"{name}_{index}" for index in range(outputs)]
        self._graph.node.append(helper.make_node(operator, inputs, names, name, **attributes))
        return names

    def linear(self, value: str, weight: Tensor, bias: Tensor | None = None) -> str:
        """Add a linear layer: `value @ weight.T + bias`."""
        matmul = self.op("MatMul", value, self.weight(weight.T))
        return matmul if bias is None else self.op("Add", matmul, self.weight(bias))

    def reshape(self, value: str, *shape: int) -> str:
        """Reshape a value. A 0 in the shape keeps the length of that axis."""
        return self.op("Reshape", value, self.integers(*shape))

    def unsqueeze(self, value: str, axis: int) -> str:
        return self.op("Unsqueeze", value, self.integers(axis))

    def positions(self, value: str, axis: int) -> str:
        """Return the indices 0, 1, 2, ... along one axis of `value`, in int32."""
        count = self.op("Cast", self.size(value, axis), to=INT)
        return self.op("Range", self.constant(0, np.int32), count, self.constant(1, np.int32))

    def size(self, value: str, axis: int) -> str:
        return self.op("Gather", self.op("Shape", value), self.constant(axis, np.int64))

    def filled_like(self, value: str, fill: float, dtype: DTypeLike | None = None) -> str:
        return self.op("Expand", self.constant([fill], dtype), self.op("Shape", value))

    def to_fp32(self, value: str) -> str:
        return value if self.float_type == FLOAT else self.op("Cast", value, to=FLOAT)

    def from_fp32(self, value: str) -> str:
        return value if self.float_type == FLOAT else self.op("Cast", value, to=self.float_type)

    def serialize(self) -> bytes:
        model = self._model(self._constants.values())
        onnx.checker.check_model(model, full_check=True)
        content: bytes = model.SerializeToString()
        return content

    def serialize_sharing_weights(self, weight_source: bytes) -> tuple[bytes, list[tuple[int, int]]]:
        """Serialise the graph without the large weights that another graph's file, `weight_source`, already holds.

        Returns the file, and the byte ranges of `weight_source` that must be appended to it to make an ONNX model. This
        works because Protobuf merges a repeated message: the file ends with the header of a second graph, whose content
        is those ranges.
        """
        own, shared, ranges = [], [], []
        for tensor in self._constants.values():
            record = onnx.GraphProto(initializer=[tensor]).SerializeToString()
            if len(record) >= _LARGE_WEIGHT and (start := weight_source.find(record)) >= 0:
                shared.append(tensor)
                ranges.append((start, start + len(record)))
            else:
                own.append(tensor)
        second = onnx.ModelProto(graph=onnx.GraphProto(initializer=shared)).SerializeToString()
        header = second[: len(second) - sum(end - start for start, end in ranges)]
        return self._model(own).SerializeToString() + header, ranges

    def _model(self, constants: Iterable[TensorProto]) -> onnx.ModelProto:
        opsets = {"": OPSET, ONNX_RUNTIME_DOMAIN: 1} if self.is_int8 else {"": OPSET}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        model = helper.make_model(self._graph, producer_name="edgenmt", ir_version=IR_VERSION, opset_imports=imports)
        model.graph.initializer.extend(constants)
        return model


class DeclaredGraphBuilder(GraphBuilder):
    """Writes a graph that `runtime/bundle/graphs.py` declares. Each input is a value under its declared name."""

    def __init__(self, declared: Graph, precision: Precision) -> None:
        super().__init__(Path(declared.file).stem, precision)
        self.declared = declared
        self._types = {"int32": INT, "float32": FLOAT, "model_float": self.float_type}
        for tensor in declared.inputs:
            self.input(tensor.name, self._types[tensor.dtype], tensor.axes)

    def set_outputs(self, values: Mapping[str, str]) -> None:
        """Give each declared output its value."""
        assert values.keys() == {tensor.name for tensor in self.declared.outputs}, "the outputs are not as declared"
        for tensor in self.declared.outputs:
            self.output(tensor.name, values[tensor.name], self._types[tensor.dtype], tensor.axes)
