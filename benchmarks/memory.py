"""Shows resident memory over many calls of varied size, with spans and several beams. Linux only.

python benchmarks/memory.py BUNDLE FILE
"""

import argparse
import random
import resource
from pathlib import Path

from edgenmt.runtime import Translator
from edgenmt.runtime.io.text_files import read_lines


def resident_megabytes(process: int | str = "self") -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description="Show resident memory over many calls.")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("file", type=Path, help="one sentence on each line")
    parser.add_argument("--calls", type=int, default=50_000)
    arguments, rng = parser.parse_args(), random.Random(0)
    lines, translator = read_lines(arguments.file), Translator(arguments.bundle, backend="cpu")
    for call in range(1, arguments.calls + 1):
        texts = rng.choices(lines, k=rng.randint(2, 12) if rng.random() < 0.1 else 1)
        if rng.random() < 0.3:  # as one long sentence
            texts = [", ".join(text.rstrip(".!?") for text in texts)]
        if rng.random() < 0.1:
            texts[0] = f"{rng.getrandbits(20)} <b>{chr(rng.randrange(0x4E00, 0x9000))}</b> {texts[0]}"
        translator.translate_batch(texts, beam_size=rng.choice([1, 1, 2, 5]))
        if call % max(1, arguments.calls // 10) == 0:
            print(f"{call:,} calls: {resident_megabytes():.0f} MB", flush=True)


if __name__ == "__main__":
    main()
