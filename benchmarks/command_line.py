"""Times `edgenmt translate` as a process: start-up, a second thread, and ten times the lines. Linux only.

python benchmarks/command_line.py BUNDLE FILE
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path


def run(command: list[str]) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def compare(title: str, first: list[str], second: list[str], rounds: int) -> None:
    pairs = [(run(first), run(second)) for _ in range(rounds)]
    cells = [
        f"{statistics.median(s for s, _ in side):.2f} s, {max(mb for _, mb in side):.0f} MB"
        for side in zip(*pairs, strict=True)
    ]
    print(f"| {title} | {' | '.join(cells)} | {statistics.median(a[0] / b[0] for a, b in pairs):.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time edgenmt translate as a process.")
    parser.add_argument("bundle")
    parser.add_argument("file", type=Path, help="one sentence on each line; repeated as needed")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    lines = arguments.file.read_bytes().splitlines()
    translate = [sys.executable, "-m", "edgenmt.cli", "translate", arguments.bundle]
    imports = [sys.executable, "-c", "import onnxruntime, sentencepiece, typer"]
    print("| comparison: A; B | A | B | time of A / time of B |")
    compare("one sentence, the imports alone", [*translate, lines[0].decode()], imports, 7 * arguments.rounds)
    with tempfile.TemporaryDirectory() as folder:

        def on(count: int, *flags: str) -> list[str]:
            path = Path(folder) / str(count)
            path.write_bytes(b"\n".join(islice(cycle(lines), count)))
            return [*translate, "--input", str(path), *flags]

        compare("20,000 lines on one thread, on two", on(20_000), on(20_000, "--threads", "2"), arguments.rounds)
        greedy = "--beam-size", "1"
        compare("the same, greedy", on(20_000, *greedy), on(20_000, *greedy, "--threads", "2"), arguments.rounds)
        compare("100,000 lines, 10,000, greedy", on(100_000, *greedy), on(10_000, *greedy), rounds=1)


if __name__ == "__main__":
    main()
