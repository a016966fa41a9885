"""Lets a run finish its step and save when it is told to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

# SIGHUP is a closed terminal or a lost SSH connection. Windows lacks it.
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@dataclass
class StopRequest:
    signal_number: int = 0


@contextmanager
def deferred_stop(*, may_insist: bool) -> Iterator[StopRequest]:
    """With `may_insist`, a second Ctrl-C stops at once."""
    request = StopRequest()

    def note(number: int, _: FrameType | None) -> None:
        if may_insist and number == request.signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        request.signal_number = number

    # Only the main thread may set handlers, and what `nohup` has switched off stays off.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in _SIGNALS if is_main and signal.getsignal(n) not in (signal.SIG_IGN, None)]
    earlier = {number: signal.signal(number, note) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
