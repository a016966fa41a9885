"""Compares one client of `edgenmt serve` with many, checks every answer, and follows the server's memory. Linux only.

python benchmarks/serving.py BUNDLE FILE [-- FLAGS OF SERVE]
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from memory import resident_megabytes

from edgenmt.runtime import Translator
from edgenmt.runtime.io.text_files import read_lines


class Call(NamedTuple):
    request: bytes
    expected: str


class Load(NamedTuple):
    per_second: float
    median_ms: float
    p99_ms: float
    errors: int
    wrong: int


def make_calls(bundle: Path, lines: list[str]) -> list[Call]:
    with Translator(bundle, backend="cpu") as translator:
        pair, calls = {"source": translator.source_language, "target": translator.target_language}, []
        for line in lines:
            body = json.dumps({"q": line, **pair}).encode()
            head = b"POST /translate HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
            calls.append(Call(b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body), translator.translate(line)))
    return calls


async def apply_load(port: int, calls: Sequence[Call], clients: int) -> Load:
    """Each client keeps its connection, and sends its next sentence when it has the last one's answer."""
    remaining, times, errors, wrong = iter(calls), [], 0, 0

    async def client() -> None:
        nonlocal errors, wrong
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request, expected in remaining:
            sent = time.perf_counter()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            reply = json.loads(await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0])))
            times.append(1000 * (time.perf_counter() - sent))
            if head.startswith(b"HTTP/1.1 200"):
                wrong += reply["translatedText"] != expected
            else:
                errors += 1
        writer.close()

    started = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    cuts = statistics.quantiles(times, n=100)
    return Load(len(calls) / (time.perf_counter() - started), cuts[49], cuts[98], errors, wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the server under one client and under many.")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("file", type=Path, help="one sentence on each line")
    parser.add_argument("flags", nargs="*", help="for serve")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=50_000, help="of the many clients, in all")
    parser.add_argument("--rounds", type=int, default=10)
    arguments, rng = parser.parse_args(), random.Random(0)
    calls = make_calls(arguments.bundle, read_lines(arguments.file))
    command = [sys.executable, "-m", "edgenmt.cli", "serve", arguments.bundle, "--port", "0", "--backend", "cpu"]
    with subprocess.Popen([*command, *arguments.flags], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            port, rounds = int(server.stdout.readline().rsplit(":", 1)[1]), []
            asyncio.run(apply_load(port, calls, 1))  # so that the single client's tables are warm too
            for number in range(1, arguments.rounds + 1):
                sample = rng.choices(calls, k=arguments.requests // arguments.rounds)
                one = asyncio.run(apply_load(port, sample[: len(sample) // 4], 1))
                many = asyncio.run(apply_load(port, sample, arguments.clients))
                rounds.append((one, many))
                speeds = f"{one.per_second:.0f} and {many.per_second:.0f} requests/s"
                print(f"round {number}: {speeds}, {resident_megabytes(server.pid):.0f} MB", flush=True)
        finally:
            server.terminate()
    for clients, loads in zip((1, arguments.clients), zip(*rounds, strict=True), strict=True):
        speed, median, p99 = (statistics.median(load[field] for load in loads) for field in range(3))
        faults = f"{sum(load.errors for load in loads)} errors, {sum(load.wrong for load in loads)} wrong"
        print(f"{clients} at once: {speed:.0f} requests/s, p50 {median:.1f} ms, p99 {p99:.1f} ms, {faults}")
    ratios = [many.per_second / one.per_second for one, many in rounds]
    print(f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
