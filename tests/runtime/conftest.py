import sys
from types import SimpleNamespace

import onnxruntime
import pytest

from edgenmt.runtime.backends.tensorrt.driver import primary_context


@pytest.fixture
def no_gpu_libraries(monkeypatch):
    """Hide those that are installed. `board` then adds its stand-ins."""
    for name in ("tensorrt", "tensorrt_rtx", "onnxruntime_ep_webgpu"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "edgenmt.runtime.backends.onnxruntime.webgpu", raising=False)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])


@pytest.fixture
def board(monkeypatch):
    """A Jetson made of stand-ins. Whatever a test opens on it must be closed by its end."""
    pytest.importorskip("cuda.bindings.driver", reason="cuda-bindings has no build for this system")
    from tests.stand_ins.cuda_driver import StandInDriver, require
    from tests.stand_ins.tensorrt import stand_in_tensorrt

    def install(name="tensorrt", version="10.3.0"):
        board.trt = stand_in_tensorrt(board.cuda, name, version)
        monkeypatch.setitem(sys.modules, "tensorrt", None)
        monkeypatch.setitem(sys.modules, name, board.trt)

    def check_nothing_leaked():
        board.cuda.check_nothing_leaked()
        require(not board.trt.state.live, "leak of a TensorRT object")

    board = SimpleNamespace(cuda=StandInDriver(), install=install, check_nothing_leaked=check_nothing_leaked)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", board.cuda)
    install()
    primary_context.cache_clear()
    yield board
    primary_context.cache_clear()
    board.check_nothing_leaked()
