"""Lets a run finish its step and save when it is told to stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

# SIGHUP is a closed terminal or a lost SSH connection. Windows lacks it.
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
# A launcher such as `timeout` passes on a signal that its child has had already.
_ECHO_SECONDS = 1.0


@dataclass
class StopRequest:
    signal_number: int = 0
    arrived: float = 0.0


@contextmanager
def deferred_stop() -> Iterator[StopRequest]:
    """A second Ctrl-C stops at once."""
    request = StopRequest()

    def note(number: int, _: FrameType | None) -> None:
        if not request.signal_number:
            request.signal_number, request.arrived = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - request.arrived > _ECHO_SECONDS:
            raise KeyboardInterrupt

    # Only the main thread may set handlers, and what `nohup` has switched off stays off.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in _SIGNALS if is_main and signal.getsignal(n) not in (signal.SIG_IGN, None)]
    earlier = {number: signal.signal(number, note) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
