"""Each fault that hardware would punish, planted in the product, to show that the stand-ins catch it."""

from contextlib import suppress

import numpy as np
import pytest

from edgenmt.runtime import Translator
from edgenmt.runtime.backends.tensorrt import driver
from edgenmt.runtime.backends.tensorrt.driver import Device
from edgenmt.runtime.backends.tensorrt.engine import Engine, ExecutionContext
from edgenmt.runtime.backends.tensorrt.shapes import Limits
from tests.tiny_models import TINY_BUNDLE


def after(owner, method, action):
    original = getattr(owner, method)

    def changed(self, *arguments):
        result = original(self, *arguments)
        action(self)
        return result

    return owner, method, changed


def on_replay(change):
    return after(ExecutionContext, "_capture", lambda launch: change(launch._context, launch))


def _allocate_half(device, size, allocate=Device.allocate):
    return allocate(device, size // 2)


def _skip_waiting_for_steps(launch, uploads, with_requested=False, run=ExecutionContext.run):
    if not launch._replay:
        return run(launch, uploads, with_requested)
    launch._replay()
    return {name: view.copy() for name, view in launch._outputs.items()}


def _bucket_too_long(limits, *sizes, bucket=Limits.bucket):
    return bucket(limits, *sizes)._replace(**{"source": 8} if sizes[2] > 1 else {})


FAULTS = {
    "outside the profile": (Limits, "bucket", _bucket_too_long),
    "unset buffer": after(ExecutionContext, "_place", lambda launch: launch._addresses.pop("attended", None)),
    "misaligned address": (driver, "ALIGNMENT", 64),
    "undersized buffer": (Device, "allocate", _allocate_half),
    "wrong dtype": after(Engine, "_stage", lambda engine: engine.types.update(tokens=np.dtype(np.float32))),
    "unwritten values in the state": (Device, "spread", lambda *arguments: None),
    "read before synchronising": (ExecutionContext, "run", _skip_waiting_for_steps),
    "replay after an address or": on_replay(lambda context, _: context.set_tensor_address("keys", 256)),
    "or shape changed": on_replay(lambda context, _: context.set_input_shape("banned", (1, 1, 64))),
    "use after free of a context": on_replay(lambda _, launch: setattr(launch, "_context", None)),
    "use after free$": on_replay(lambda _, launch: launch._device._cuda.cuMemFree(launch._engine.resident["h"])),
    "leak of memory": after(Device, "allocate", lambda device: device._cuda.cuMemAlloc(8)),
    "leak of a TensorRT object": (Engine, "close", lambda engine: KEPT.append(engine)),
}
KEPT = []


@pytest.mark.parametrize("fault", FAULTS)
def test_the_stand_ins_catch(board, monkeypatch, fault):
    from tests.stand_ins.cuda_driver import Fault

    def translate():
        translator = Translator(TINY_BUNDLE, backend="tensorrt")
        try:
            translator.translate("Un perro tiene pan.", beam_size=1)
        finally:
            with suppress(Fault):  # cleaning up meets the first fault's consequences
                translator.close()
        board.check_nothing_leaked()

    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises(Fault, match=fault):
        translate()
    board.check_nothing_leaked = lambda: None
