"""Writes an ONNX graph node by node. Nothing is traced, so no example's shape can be frozen into it."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data
from torch import Tensor

from edgenmt.runtime.bundle.bundle import Precision
from edgenmt.runtime.bundle.graphs import Axes, Graph
from edgenmt.runtime.bundle.weights import WEIGHT_INDEX_FILE, WEIGHTS_FILE, StoredTensor
from edgenmt.runtime.errors import InputError

# The newest that TensorRT 10.3, and so JetPack 6, is sure to take.
OPSET = 17
IR_VERSION = 8

ONNX_RUNTIME_DOMAIN = "com.microsoft"  # int8 graphs alone use it
_LARGE_WEIGHT = 1 << 14  # values
_EXTERNAL_BYTES = 1024  # shape inference must be able to read the small constants
_ALIGNMENT = 64

FLOAT = TensorProto.FLOAT
INT = TensorProto.INT32


class WeightsFile:
    """Collects the weights of all a bundle's graphs, each once, and the names by which the native kernel finds them."""

    def __init__(self) -> None:
        self._content = bytearray()
        self._offsets: dict[str, int] = {}
        self._index: dict[str, dict[str, Any]] = {}

    def add(self, tensor: TensorProto, name: str = "") -> int:
        """Store a constant unless an equal one is there, and return its offset."""
        if tensor.name not in self._offsets:
            self._content += bytes(-len(self._content) % _ALIGNMENT)
            self._offsets[tensor.name] = len(self._content)
            self._content += tensor.raw_data
        if name:
            dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type).name
            self._index[name] = StoredTensor(self._offsets[tensor.name], dtype, list(tensor.dims))._asdict()
        return self._offsets[tensor.name]

    def files(self) -> dict[str, bytes]:
        index = {WEIGHT_INDEX_FILE: json.dumps(self._index).encode()} if self._index else {}
        return {WEIGHTS_FILE: bytes(self._content), **index}


class GraphBuilder:
    """Builds one ONNX graph at one precision. Its methods take and return the names of values in the graph.

    In int8, a constant that is given a `name` is listed under it for the native kernel.
    """

    def __init__(self, name: str, precision: Precision, weights: WeightsFile) -> None:
        self._weights = weights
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

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None, name: str = "") -> str:
        """Add a constant. The graph knows it by its hash, so equal constants are stored once, even across graphs."""
        tensor = numpy_helper.from_array(np.asarray(value, dtype or self._float_dtype))
        tensor.name = f"constant_{hashlib.sha256(tensor.SerializeToString()).hexdigest()[:16]}"
        if name and self.is_int8:
            self._weights.add(tensor, name)
        return self._constants.setdefault(tensor.name, tensor).name

    def weight(self, tensor: Tensor, name: str = "") -> str:
        """Add a PyTorch weight as a constant, stored at the bundle's precision."""
        array = tensor.detach().numpy()
        if np.abs(array).max() > np.finfo(self._float_dtype).max:
            raise InputError("the checkpoint has weights too large for this precision; export it without --fp16")
        if not self.is_int8 or array.size < _LARGE_WEIGHT:
            return self.constant(array, name=name)
        # This weight is used in fp32. It is stored in int8 to save space, and dequantised at load.
        scales = np.abs(array).max(axis=0, keepdims=True).clip(min=1e-12) / 127
        integers = self.constant((array / scales).round(), np.int8, name)
        return self.op(
            "Mul", self.op("Cast", integers, to=FLOAT), self.constant(scales, name=name and f"{name}.scales")
        )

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

    def linear(self, value: str, weight: Tensor, bias: Tensor | None = None, name: str = "") -> str:
        """Add a linear layer: `value @ weight.T + bias`."""
        matmul = self.op("MatMul", value, self.weight(weight.T, name))
        return matmul if bias is None else self.op("Add", matmul, self.weight(bias, name and f"{name}.bias"))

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
        """Return the ONNX model, after moving its large constants to the weights file."""
        opsets = {"": OPSET, ONNX_RUNTIME_DOMAIN: 1} if self.is_int8 else {"": OPSET}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        model = helper.make_model(self._graph, producer_name="edgenmt", ir_version=IR_VERSION, opset_imports=imports)
        model.graph.initializer.extend(self._constants.values())
        onnx.checker.check_model(model, full_check=True)
        for tensor in model.graph.initializer:
            if len(tensor.raw_data) >= _EXTERNAL_BYTES:
                set_external_data(tensor, WEIGHTS_FILE, self._weights.add(tensor), len(tensor.raw_data))
                tensor.ClearField("raw_data")
        content: bytes = model.SerializeToString()
        return content


class DeclaredGraphBuilder(GraphBuilder):
    """Writes a graph that `runtime/bundle/graphs.py` declares. Each input is a value under its declared name."""

    def __init__(self, declared: Graph, precision: Precision, weights: WeightsFile) -> None:
        super().__init__(Path(declared.file).stem, precision, weights)
        self.declared = declared
        self._types = {"int32": INT, "float32": FLOAT, "model_float": self.float_type}
        for tensor in declared.inputs:
            self.input(tensor.name, self._types[tensor.dtype], tensor.axes)

    def set_outputs(self, values: Mapping[str, str]) -> None:
        """Give each declared output its value."""
        assert values.keys() == {tensor.name for tensor in self.declared.outputs}, "the outputs are not as declared"
        for tensor in self.declared.outputs:
            self.output(tensor.name, values[tensor.name], self._types[tensor.dtype], tensor.axes)
