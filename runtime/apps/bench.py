"""`edgenmt bench`: measures latency, throughput, memory and energy.

Each backend runs in a process of its own, so that none inherits another's memory or loaded libraries.
"""

import itertools
import json
import logging
import math
import random
import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from logging.handlers import BufferingHandler
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgenmt.runtime.apps.power import PowerMeter
from edgenmt.runtime.backends import BACKENDS
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.errors import BackendError, EdgeNMTError, InputError
from edgenmt.runtime.io.text_files import read_lines
from edgenmt.runtime.options import DecodingOptions, Options
from edgenmt.runtime.text.reserved import RESERVED_TOKENS
from edgenmt.runtime.translator import Translator

logger = logging.getLogger(__name__)

_BULK_LINES = 2000
_MADE_UP_LINES = 500
_MADE_UP_TOKENS = range(4, 14)
MADE_UP_LENGTH_CAP = 12  # a model can ramble on nonsense
_COLUMNS = {  # a field of `Measurement`: its heading and format
    "load_seconds": ("load s", ".2f"),
    "p50_ms": ("p50 ms", ".2f"),
    "p95_ms": ("p95 ms", ".2f"),
    "sentences_per_second": ("sentences/s", ",.0f"),
    "tokens_per_second": ("tokens/s", ",.0f"),
    "peak_memory_mb": ("peak MB", ",.0f"),
    "joules_per_sentence": ("J/sentence", ".4f"),
}
_CUDA_BACKENDS = ("tensorrt", "cuda")  # WebGPU does not tell which card it runs on


@dataclass(frozen=True)
class Measurement:
    """The speed, memory and energy of one backend at one beam size."""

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
    """Measure latency (one line at a time) and then throughput (many at once), each for at least `seconds`."""
    started = time.perf_counter()
    with Translator(bundle, **arguments) as translator:
        translator.warmup()
        load_seconds = time.perf_counter() - started
        latencies: list[float] = []
        remaining = itertools.cycle(lines)
        translator.translate_batch(lines[:1], **options)  # a wide beam may need engines of its own

        end = time.perf_counter() + seconds
        while (started := time.perf_counter()) < end or not latencies:
            translator.translate_batch([next(remaining)], **options)
            latencies.append(time.perf_counter() - started)

        cuda_device = arguments.get("device_index", 0) if translator.backend in _CUDA_BACKENDS else None
        meter = PowerMeter(root, cuda_device)
        # Cap the batch at the lines that the latency phase finished, so that a slow backend does not overrun.
        size = min(_BULK_LINES, len(latencies))
        sentences = 0
        tokens = 0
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


@dataclass(frozen=True)
class BenchReport:
    """The result of `edgenmt bench`: each backend's measurement, or the reason why it could not run."""

    text: str
    beam_size: int
    backends: dict[str, Measurement]
    unavailable: dict[str, str]

    def as_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def as_text(self) -> str:
        rows = [["backend", *(heading for heading, _ in _COLUMNS.values())]]
        for name, measured in self.backends.items():
            cells = [(getattr(measured, field), style) for field, (_, style) in _COLUMNS.items()]
            rows.append([name, *("-" if value is None else format(value, style) for value, style in cells)])
        width = max(9, *(len(row[0]) for row in rows))
        table = [f"{row[0]:{width}}" + "".join(f"{cell:>13}" for cell in row[1:]) for row in rows]
        coverage = [
            f"J/sentence of {name} covers the {measured.energy_covers}"
            for name, measured in self.backends.items()
            if measured.energy_covers
        ]
        skipped = [f"{name}: {reason}" for name, reason in self.unavailable.items()]
        return "\n".join([f"beam {self.beam_size}, on {self.text}", *table, *coverage, *skipped])


class Workload(NamedTuple):
    """The lines that a benchmark translates, and how long it runs."""

    description: str
    lines: list[str]
    max_decoding_length: int | None
    seconds: float  # for latency, and again for throughput


def make_workload(bundle: Bundle, file: Path | None, seconds: float, encoding: str | None) -> Workload:
    """Return a benchmark's lines: those of `file`, or made-up ones if that is None."""
    if not 0 < seconds < math.inf:
        raise InputError(f"--seconds is {seconds}; give a number above 0")
    lines = read_lines(file, encoding) if file else made_up_lines(bundle)
    lines = [line for line in lines if any(map(str.isalpha, line))]
    if not lines:
        raise InputError(f"{file or bundle.folder} has no words to translate; give a text file as --input")
    if file:
        return Workload(str(file), lines, None, seconds)
    description = "made-up sentences; give --input for figures that hold for your text"
    return Workload(description, lines, MADE_UP_LENGTH_CAP, seconds)


def run_bench(
    folder: Path, file: Path | None, backend: str | None, beam_size: int, seconds: float, arguments: dict[str, Any]
) -> BenchReport:
    """Benchmark the named backend, or each that works if `backend` is None. `arguments` go to each `Translator`."""
    DecodingOptions(beam_size=beam_size)
    bundle = Bundle(folder)
    workload = make_workload(bundle, file, seconds, arguments.get("encoding"))
    report = BenchReport(workload.description, beam_size, {}, {})
    for name in [backend] if backend else ["cpu"] if bundle.precision == "int8" else BACKENDS:
        try:
            report.backends[name] = measure_in_subprocess(folder, {**arguments, "backend": name}, workload, beam_size)
        except EdgeNMTError as error:
            if backend or (isinstance(error, InputError) and name == "cpu"):
                raise
            report.unavailable[name] = str(error)
    if not report.backends:
        raise BackendError(f"no backend works; run `edgenmt doctor {folder}`")
    return report


def measure_in_subprocess(folder: Path, arguments: dict[str, Any], workload: Workload, beam_size: int) -> Measurement:
    logger.info(f"measuring {arguments['backend']} with beam {beam_size}")
    options = Options(beam_size=beam_size, max_decoding_length=workload.max_decoding_length)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            job = pool.submit(_measure_with_warnings, folder, arguments, workload.lines, options, workload.seconds)
            measurement, warnings = job.result()
        except BrokenExecutor as error:
            raise BackendError("the process died, perhaps for lack of memory; run `edgenmt doctor`") from error
    for warning in dict.fromkeys(warnings):
        logger.warning(warning)
    return measurement


def _measure_with_warnings(*arguments: Any) -> tuple[Measurement, list[str]]:
    """Run `measure`, and also return the warnings that it logged, which a child process would otherwise lose."""
    with recording_log() as log:
        return measure(*arguments), [record.getMessage() for record in log if record.levelno >= logging.WARNING]


@contextmanager
def recording_log() -> Iterator[list[logging.LogRecord]]:
    """Yield a list that receives every record that edgenmt logs inside the block."""
    handler = BufferingHandler(capacity=sys.maxsize)
    logging.getLogger("edgenmt").addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logging.getLogger("edgenmt").removeHandler(handler)


def made_up_lines(bundle: Bundle) -> list[str]:
    """Make lines of random words from the model's vocabulary, since a bundle holds no real sentences."""
    tokenizer = bundle.tokenizer
    shortlist = bundle.read_shortlist()
    rng = random.Random(0)
    vocabulary = tokenizer.target if tokenizer.speller else tokenizer.source  # `char` has no source words
    known = list(shortlist.translations if shortlist else []) or vocabulary.tokens[len(RESERVED_TOKENS) :]
    words = [token for token in known if token.lstrip("▁").isalpha()] or ["?"]
    return [vocabulary.join(rng.choices(words, k=rng.choice(_MADE_UP_TOKENS))) for _ in range(_MADE_UP_LINES)]
