"""The same checks on each backend. `pytest -m gpu` picks those that need NVIDIA hardware."""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import onnxruntime
import pytest

from edgenmt.runtime import EdgeNMTError, Translator
from edgenmt.runtime.backends import probe_backend
from edgenmt.runtime.backends.base import BackendSettings
from tests.conftest import import_or_skip_outside_ci, skip_outside_ci
from tests.runtime.backends.parity import assert_fp16_stays_close, assert_fp32_gives_the_cpus_tokens

CHECKS = pytest.mark.parametrize("check", [assert_fp32_gives_the_cpus_tokens, assert_fp16_stays_close])


def require_backend(name, skip):
    try:
        probe_backend(name, BackendSettings())
    except EdgeNMTError as error:
        skip(str(error))


@CHECKS
@pytest.mark.webgpu
def test_webgpu(random_model, check):
    require_backend("webgpu", skip_outside_ci)
    check(random_model, "webgpu")


@pytest.mark.webgpu
def test_webgpu_without_a_driver_gives_the_same_cause_every_time(starter_bundle):
    import_or_skip_outside_ci("onnxruntime_ep_webgpu")
    program = """
import sys
from edgenmt.runtime import BackendError, Translator
for _ in range(2):
    try:
        Translator(sys.argv[1], backend="webgpu")
    except BackendError as error:
        print(error)
"""
    no_driver = os.environ | {"VK_DRIVER_FILES": os.devnull, "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "0"}
    output = subprocess.check_output([sys.executable, "-c", program, starter_bundle], env=no_driver, text=True)
    first, second = output.splitlines()
    assert "install your GPU's driver" in first
    assert second == first


@pytest.mark.webgpu
def test_no_large_tensor_leaves_a_webgpu_device(random_model, monkeypatch, tmp_path):
    """ONNX Runtime quietly runs on the CPU any operator that a provider lacks."""
    require_backend("webgpu", skip_outside_ci)

    def profiled_options(make=onnxruntime.SessionOptions):
        options = make()
        options.enable_profiling, options.profile_file_prefix = True, tempfile.mkstemp(dir=tmp_path)[1]
        return options

    monkeypatch.setattr(onnxruntime, "SessionOptions", profiled_options)
    with Translator(random_model.fp16, backend="webgpu") as translator:
        translator.translate("sal y pan", beam_size=2, max_decoding_length=3)
        events = json.loads(Path(translator._running().backend.step.session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
    on_host = [node for node in nodes if node["provider"] == "CPUExecutionProvider" or "Memcpy" in node["op_name"]]
    assert len(on_host) < len(nodes) / 2
    for node in on_host:
        assert all(math.prod(shape) <= 4 for output in node["output_type_shape"] for shape in output.values()), node


@CHECKS
def test_tensorrt_on_stand_ins(random_model, check, board):
    check(random_model, "tensorrt")
    assert board.cuda.calls["cuGraphLaunch"]


@CHECKS
@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
def test_real_hardware(random_model, check, backend):
    require_backend(backend, pytest.skip)
    check(random_model, backend)


@CHECKS
@pytest.mark.gpu
@pytest.mark.parametrize("capturable", [True, False])
def test_real_cuda_under_a_stand_in_engine(random_model, check, capturable, monkeypatch, caplog):
    pytest.importorskip("cuda.bindings.driver", reason="cuda-bindings has no build for this system")
    from tests.stand_ins.host_kernels import HostKernels
    from tests.stand_ins.tensorrt import stand_in_tensorrt

    kernels = HostKernels()
    monkeypatch.setitem(sys.modules, "tensorrt", trt := stand_in_tensorrt(kernels))
    trt.state.capturable = capturable
    require_backend("tensorrt", pytest.skip)
    check(random_model, "tensorrt")
    assert kernels.errors == []
    assert (kernels.captured > 0, "cannot be captured" not in caplog.text) == (capturable, capturable)
