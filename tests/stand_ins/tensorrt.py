"""A strict stand-in for TensorRT. An engine is the real ONNX graph and its profile, and ONNX Runtime executes it.

The classes bear TensorRT's names, and have `__slots__`, so a name that the product gets wrong fails. `test_bindings.py`
holds their public names against the real ones.
"""

import enum
import importlib.machinery
import json
import math
import struct
import tempfile
import types
import weakref
from pathlib import Path

import numpy as np
import onnxruntime

from edgenmt.runtime.bundle.weights import WEIGHTS_FILE
from tests.stand_ins.cuda_driver import host_bytes, require

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(int32)": np.int32}
_SHAPE_INPUT = "count"
_ACTIVATION_BYTES = 4096


def stand_in_tensorrt(gpu, name="tensorrt", version="10.3.0"):
    """`gpu` launches kernels. The module's `state` steers and records."""
    state = types.SimpleNamespace(built=[], live=weakref.WeakSet(), capturable=True, stale=set(), fails_to_build=False)
    is_rtx = name == "tensorrt_rtx"

    class NetworkDefinitionCreationFlag(enum.IntEnum):
        STRONGLY_TYPED = 1

    class BuilderFlag(enum.IntEnum):
        TF32 = 0
        REQUIRE_USER_ALLOCATION = 1

    class MemoryPoolType(enum.IntEnum):
        WORKSPACE = 0

    class ExecutionContextAllocationStrategy(enum.IntEnum):
        STATIC = 0
        USER_MANAGED = 2

    class DynamicShapesKernelSpecializationStrategy(enum.IntEnum):
        EAGER = 1

    class ILogger:
        ERROR, WARNING = 1, 2

    class IProgressMonitor:
        pass

    class IOptimizationProfile:
        __slots__ = ("_ranges",)

        def __init__(self):
            self._ranges = {}

        def set_shape(self, input, min, opt, max):
            require(all(a <= b <= c for a, b, c in zip(min, opt, max, strict=True)), "a profile out of order")
            self._ranges[input] = min, max

        def set_shape_input(self, input, min, opt, max):
            require(input == _SHAPE_INPUT, "not a shape input")
            self.set_shape(input, min, opt, max)

    class IBuilderConfig:
        __slots__ = ("_flags", "_profile", "_workspace", "max_aux_streams", "progress_monitor")

        def __init__(self):
            self._flags, self._workspace = {BuilderFlag.TF32}, None

        def set_flag(self, flag):
            require(is_rtx or flag != BuilderFlag.REQUIRE_USER_ALLOCATION, "only TensorRT-RTX has this flag")
            self._flags.add(flag)

        def clear_flag(self, flag):
            self._flags.remove(flag)

        def set_memory_pool_limit(self, pool, pool_size):
            self._workspace = pool_size

        def add_optimization_profile(self, profile):
            self._profile = profile
            return 0

    class OnnxParser:
        def __init__(self, network, logger):
            self._network = network

        def parse(self, model, path=None):
            weights = Path(path).with_name(WEIGHTS_FILE)
            external = weights.read_bytes() if weights.exists() else b""
            self._network.append(struct.pack("Q", len(external)) + external + model)
            return True

    class Builder:
        def __init__(self, logger):
            self._logger = logger

        def create_network(self, flags):
            require(flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED, "not strongly typed")
            return []

        def create_optimization_profile(self):
            return IOptimizationProfile()

        def create_builder_config(self):
            return IBuilderConfig()

        def build_serialized_network(self, network, config):
            require(config._workspace and BuilderFlag.TF32 not in config._flags, "uncapped workspace, or TF32")
            monitor = config.progress_monitor
            monitor.phase_start("Timing", None, 1)
            if state.fails_to_build or not monitor.step_complete("Timing", 0):
                self._logger.log(ILogger.ERROR, "Could not find\nany implementation")
                return None
            monitor.phase_finish("Timing")
            header = {"serial": len(state.built), "ranges": config._profile._ranges}
            state.built.append(header)
            return memoryview(json.dumps(header).encode() + b"\n" + network[0])

    class Runtime:
        def __init__(self, logger):
            self._logger = logger
            state.live.add(self)

        def deserialize_cuda_engine(self, serialized_engine):
            header, _, graph = serialized_engine.partition(b"\n")
            if (header := json.loads(header))["serial"] in state.stale:
                self._logger.log(ILogger.ERROR, "The engine plan file is not compatible")
                return None
            return ICudaEngine(graph, header["ranges"])

    class IRuntimeConfig:
        __slots__ = ("_strategy", "dynamic_shapes_kernel_specialization_strategy")

        def set_execution_context_allocation_strategy(self, strategy):
            self._strategy = strategy

        def create_runtime_cache(self):
            return object()

        def set_runtime_cache(self, cache):
            return True

    class ICudaEngine:
        device_memory_size_v2 = _ACTIVATION_BYTES

        def __init__(self, graph, ranges):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 3
            [size] = struct.unpack_from("Q", graph)
            weights, graph = graph[8 : 8 + size], graph[8 + size :]
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, WEIGHTS_FILE).write_bytes(weights)
                options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
                self._session, self._ranges = onnxruntime.InferenceSession(graph, options), ranges
            self._inputs = {tensor.name: tensor for tensor in self._session.get_inputs()}
            self._outputs = {tensor.name: tensor for tensor in self._session.get_outputs()}
            self._types = {name: np.dtype(_TYPES[one.type]) for name, one in (self._inputs | self._outputs).items()}
            require(set(ranges) == set(self._inputs), "the profile does not match the inputs")
            state.live.add(self)

        def get_tensor_dtype(self, name):
            return self._types[name].name

        def create_runtime_config(self):
            require(is_rtx, "TensorRT 10.3 has no runtime config")
            return IRuntimeConfig()

        def create_execution_context(self, strategy):
            strategy = strategy._strategy if isinstance(strategy, IRuntimeConfig) else strategy
            require(strategy == ExecutionContextAllocationStrategy.USER_MANAGED, "activation memory is not shared")
            return IExecutionContext(self)

    class IExecutionContext:
        __slots__ = ("__weakref__", "_addresses", "_engine", "_last_run", "_memory", "_shapes")

        def __init__(self, engine):
            self._engine, self._shapes, self._addresses, self._memory, self._last_run = engine, {}, {}, None, None
            state.live.add(self)

        def set_device_memory(self, memory, size):
            require(size >= _ACTIVATION_BYTES, "undersized buffer for activations")
            self._memory = memory, size

        def set_input_shape(self, name, shape):
            self._check_range(name, shape)
            self._shapes[name] = tuple(shape)
            return True

        def set_tensor_address(self, name, memory):
            require(name in self._engine._types, "no such tensor")
            require(memory % 256 == 0, "misaligned address")
            self._addresses[name] = memory
            return True

        def get_tensor_shape(self, name):
            sizes = self._axis_sizes()
            return tuple(sizes.get(axis, axis) for axis in self._engine._outputs[name].shape)

        def execute_async_v3(self, stream_handle):
            engine, settings, alive = self._engine, self._settings(), weakref.ref(self)
            require(set(self._addresses) == set(engine._types) and self._memory, "unset buffer")
            if gpu.is_capturing(stream_handle):
                require(self._last_run == settings, "captured before its first run")
                if not state.capturable:
                    return not gpu.break_capture(stream_handle)
            self._last_run = settings
            shapes = self._shapes | {name: self.get_tensor_shape(name) for name in engine._outputs}
            spans = {n: (self._addresses[n], math.prod(s) * engine._types[n].itemsize) for n, s in shapes.items()}
            session, dtypes, inputs, outputs = engine._session, engine._types, list(self._shapes), list(engine._outputs)
            on_host = {_SHAPE_INPUT: np.array([self._count()], np.int32)} if _SHAPE_INPUT in dtypes else {}

            def compute(contents):
                feed = {n: data.view(dtypes[n]).reshape(shapes[n]) for n, data in zip(inputs, contents, strict=True)}
                _check_values(feed)
                return [result.ravel().view(np.uint8) for result in session.run(outputs, feed | on_host)]

            def check():
                require(alive(), "use after free of a context")
                require(alive()._settings() == settings, "replay after an address or shape changed")

            reads, writes = ([spans[name] for name in names] for names in (inputs, outputs))
            gpu.launch_kernel(stream_handle, reads, writes, self._memory, compute, check)
            return True

        def _settings(self):
            return dict(self._shapes), dict(self._addresses), self._memory, self._count()

        def _count(self):
            if _SHAPE_INPUT not in self._addresses:
                return None
            [count] = host_bytes(self._addresses[_SHAPE_INPUT], 4).view(np.int32).tolist()
            self._check_range(_SHAPE_INPUT, [count])
            return count

        def _check_range(self, name, shape):
            least, most = self._engine._ranges[name]
            inside = len(shape) == len(most) and all(a <= b <= c for a, b, c in zip(least, shape, most, strict=True))
            require(inside, f"{name} of {shape} is outside the profile")

        def _axis_sizes(self):
            require(set(self._shapes) == set(self._engine._inputs) - {_SHAPE_INPUT}, "unset shape")
            sizes = {_SHAPE_INPUT: self._count()}
            for name, shape in self._shapes.items():
                for axis, size in zip(self._engine._inputs[name].shape, shape, strict=True):
                    require(sizes.setdefault(axis, size) == size, f"{name} disagrees on the axis {axis}")
            return sizes

    def nptype(trt_type):
        return np.dtype(trt_type).type

    module = types.ModuleType(name)
    classes = {key: value for key, value in locals().items() if isinstance(value, type)}
    vars(module).update(classes, nptype=nptype, state=state, __version__=version)
    module.__spec__ = importlib.machinery.ModuleSpec(name, None, origin=__file__)
    return module


def _check_values(feed):
    """Memory has no types, so a wrong one, like a buffer never written, shows as values that cannot be."""
    for name, array in feed.items():
        if array.dtype == np.int32:
            require(array.min() >= 0 and array.max() < 1 << 20, f"wrong dtype or unwritten ids in {name}")
    if "lengths" in feed:
        require(0 < feed["lengths"].min() <= feed["lengths"].max() <= feed["source"].shape[1], "impossible lengths")
    if "scores" in feed:
        require((feed["scores"] <= 0).all(), "wrong dtype or unwritten values in scores")
        require(feed["parents"].max() < feed["h"].shape[1], "a parent outside the beam")
        read = [
            feed["keys"],
            feed["values"],
            *(np.take_along_axis(feed[n], feed["parents"][..., None], 1) for n in "hco"),
        ]
        require(all(np.isfinite(array).all() for array in read), "wrong dtype or unwritten values in the state")
