"""Times one backend on one bundle, text in to text out."""

import itertools
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgenmt.runtime.apps.power import PowerMeter
from edgenmt.runtime.options import Options
from edgenmt.runtime.translator import Translator

_BULK_LINES = 2000
_CUDA_BACKENDS = ("tensorrt", "cuda")  # WebGPU does not tell which card it runs on


@dataclass(frozen=True)
class Measurement:
    load_seconds: float
    p50_ms: float
    p95_ms: float
    sentences_per_second: float
    tokens_per_second: float
    peak_memory_mb: float | None
    joules_per_sentence: float | None
    energy_covers: str | None = None  # the hardware that used those joules, such as "graphics card"


def measure(
    bundle: Path, arguments: dict[str, Any], lines: list[str], options: Options, seconds: float, root: Path = Path("/")
) -> Measurement:
    """Each of the two phases, one line at a time and many at once, lasts at least `seconds`."""
    started = time.perf_counter()
    with Translator(bundle, **arguments) as translator:
        translator.warmup()
        load_seconds, latencies, remaining = time.perf_counter() - started, list[float](), itertools.cycle(lines)
        translator.translate_batch(lines[:1], **options)  # a wide beam may need engines of its own

        end = time.perf_counter() + seconds
        while (started := time.perf_counter()) < end or not latencies:
            translator.translate_batch([next(remaining)], **options)
            latencies.append(time.perf_counter() - started)

        cuda_device = arguments.get("device_index", 0) if translator.backend in _CUDA_BACKENDS else None
        meter = PowerMeter(root, cuda_device)
        # A slow backend gets no more lines at once than it could finish in the time, one by one.
        size, sentences, tokens = min(_BULK_LINES, len(latencies)), 0, 0
        with meter.measuring():
            started = time.perf_counter()
            while not sentences or time.perf_counter() - started < seconds:
                for result in translator.translate_batch(list(itertools.islice(remaining, size)), **options):
                    sentences += len(result.segments)
                    tokens += sum(len(segment.hypotheses[0].tokens) for segment in result.segments)
            elapsed = time.perf_counter() - started
    p50, p95 = (np.percentile(latencies, [50, 95]) * 1000).tolist()
    joules = None if meter.mean_watts is None else meter.mean_watts * elapsed / sentences
    return Measurement(
        load_seconds, p50, p95, sentences / elapsed, tokens / elapsed, _peak_memory_mb(), joules, meter.covers
    )


def _peak_memory_mb() -> float | None:
    if sys.platform == "linux":  # there, `getrusage` includes the parent process's peak
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
        return int(peak[1]) * 1024 / 1e6 if peak else None
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return None
