"""Stand-ins for `pynvml` and for the CUDA driver's calls that name a card. Misuse fails an assertion."""

import ctypes
import time
from dataclasses import dataclass, field

COUNTER_STEP_SECONDS = 0.1
IDLE_WATTS = 10
CUDA_ERROR_INVALID_DEVICE = 101


class NVMLError(Exception):
    pass


@dataclass
class Card:
    """A card that was idle until its making, and has drawn `watts` since."""

    bus_id: str
    watts: float
    has_counter: bool = True
    has_power: bool = True
    made: float = field(default_factory=time.perf_counter)


class StandInNvml:
    NVMLError = NVMLError

    def __init__(self, cards):
        self.cards = cards
        self.has_driver = True
        self.users = 0

    def nvmlInit(self):
        if not self.has_driver:
            raise NVMLError("Driver Not Loaded")
        self.users += 1

    def nvmlShutdown(self):
        self._require(True)
        self.users -= 1

    def nvmlDeviceGetHandleByPciBusId(self, pciBusId):
        cards = [card for card in self.cards if card.bus_id == pciBusId]
        self._require(cards)
        return cards[0]

    def nvmlDeviceGetTotalEnergyConsumption(self, handle):
        """Millijoules since the driver was loaded, in steps."""
        self._require(handle.has_counter)
        seconds = (time.perf_counter() - handle.made) // COUNTER_STEP_SECONDS * COUNTER_STEP_SECONDS
        return 7_000_000 + round(1000 * handle.watts * seconds)

    def nvmlDeviceGetPowerUsage(self, handle):
        """Milliwatts, as the mean of the past second."""
        self._require(handle.has_power)
        busy = min(time.perf_counter() - handle.made, 1)
        return round(1000 * (busy * handle.watts + (1 - busy) * IDLE_WATTS))

    def _require(self, is_available):
        assert self.users, "NVML is not initialised"
        if not is_available:
            raise NVMLError("Not Supported")


class StandInCudaLibrary:
    """libcuda as ctypes loads it, with `cards` in CUDA's order. Arguments pass through the real C prototypes."""

    def __init__(self, cards):
        def get_device(device, ordinal):
            device[0] = ordinal
            return 0 if ordinal < len(cards) else CUDA_ERROR_INVALID_DEVICE

        def get_bus_id(target, length, device):
            text = f"{cards[device].bus_id}\0".encode()[:length]
            ctypes.memmove(target, text, len(text))
            return 0

        status = integer = ctypes.c_int
        self.cuInit = ctypes.CFUNCTYPE(status, ctypes.c_uint)(lambda flags: 0)
        self.cuDeviceGet = ctypes.CFUNCTYPE(status, ctypes.POINTER(integer), integer)(get_device)
        self.cuDeviceGetPCIBusId = ctypes.CFUNCTYPE(status, ctypes.c_void_p, integer, integer)(get_bus_id)
