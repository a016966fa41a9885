"""Measures the time and memory that `edgenmt train` takes on a large corpus. Linux only.

python benchmarks/large_corpus.py SOURCE TARGET [--pairs 500000 5000000] [--formats tsv tmx] [--train subword word]

The corpus is made by joining random pairs of the given files, two at a time, so nearly all are distinct. A real corpus
of this size also has millions of distinct words, so a third of the pairs gain a made-up compound on each side.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

from command_line import run

from edgenmt.runtime.io.text_files import read_aligned_lines

FORMATS = ["tsv", "csv", "jsonl", "tmx"]


def joined_pairs(sources: list[str], targets: list[str], count: int) -> Iterator[tuple[str, str]]:
    rng = random.Random(0)
    words = [sorted({word for line in side for word in line.lower().split()}) for side in (sources, targets)]
    for _ in range(count):
        first, second = rng.randrange(len(sources)), rng.randrange(len(sources))
        source, target = (f"{side[first]} {side[second]}".replace("\t", " ") for side in (sources, targets))
        if rng.random() < 1 / 3:
            source, target = (
                f"{rng.choice(own)}{rng.choice(own)} {text}" for own, text in zip(words, (source, target), strict=True)
            )
        yield source, target


def write(path: Path, pairs: Iterator[tuple[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".tsv":
            file.writelines(f"{source}\t{target}\n" for source, target in pairs)
        elif path.suffix == ".csv":
            csv.writer(file).writerows(pairs)
        elif path.suffix == ".jsonl":
            file.writelines(json.dumps({"source": source, "target": target}) + "\n" for source, target in pairs)
        else:
            unit = '<tu><tuv xml:lang="de"><seg>{}</seg></tuv><tuv xml:lang="en"><seg>{}</seg></tuv></tu>\n'
            file.write('<tmx version="1.4"><header srclang="de"/><body>\n')
            file.writelines(unit.format(*map(escape, pair)) for pair in pairs)
            file.write("</body></tmx>\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure edgenmt train on a large corpus.")
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--pairs", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--train", nargs="*", default=["subword"], help="architectures to train on the first format")
    arguments = parser.parse_args()
    sides = read_aligned_lines(arguments.source, arguments.target)
    print("| pairs | file | work | seconds | peak memory |")
    for count in arguments.pairs:
        for name in arguments.formats:
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder) / f"corpus.{name}", joined_pairs(*sides, count))
                train = [sys.executable, "-m", "edgenmt.cli", "train", "--corpus", str(path), "--threads", "1"]
                jobs = {"read and clean": ["--dry-run"]}
                for architecture in arguments.train if name == arguments.formats[0] else ():
                    steps = ["--max-steps", "20", "--validation-steps", "10", "--out", f"{folder}/{architecture}"]
                    jobs[f"a `{architecture}` run of 20 steps"] = ["--arch", architecture, *steps]
                for job, flags in jobs.items():
                    seconds, megabytes = run([*train, *flags])
                    file = f"{name.upper()}, {path.stat().st_size / 1e6:,.0f} MB"
                    print(f"| {count:,} | {file} | {job} | {seconds:.0f} | {megabytes / 1000:.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
