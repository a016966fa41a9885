"""Checks that a bundle gives its approved translations, and compares its speed with that of a bundle without them.

python benchmarks/translation_memory.py BUNDLE BUNDLE_WITH_MEMORY --src train.es --ref train.en --others dev.es
"""

import argparse
import statistics
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from turns import take_turns, translate_lines

from edgenmt.runtime import Translator
from edgenmt.runtime.io.text_files import read_lines
from edgenmt.runtime.text.normalize import normalize

ROUNDS = 5


def seconds_to_first_translation(bundle: Path, text: str) -> float:
    started = time.perf_counter()
    with Translator(bundle) as translator:
        translator.translate(text)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", type=Path, nargs=2)
    parser.add_argument("--src", type=Path, required=True, help="the memory's sources")
    parser.add_argument("--ref", type=Path, required=True, help="their approved translations")
    parser.add_argument("--others", type=Path, required=True, help="sentences that are not in the memory")
    arguments = parser.parse_args()
    targets = defaultdict(set)
    for source, target in zip(read_lines(arguments.src), read_lines(arguments.ref), strict=True):
        targets[normalize(source)].add(target)
    approved = {source: each.pop() for source, each in targets.items() if len(each) == 1}
    others = read_lines(arguments.others)[:500]
    with Translator(arguments.bundles[0]) as plain, Translator(arguments.bundles[1]) as remembering:
        results = translate_lines(remembering, 5, True, list(approved))
        right = sum(result == target for result, target in zip(results, approved.values(), strict=True))
        print(f"{right:,} of the {len(approved):,} sources with one translation get it")
        contenders = {"plain": plain, "memory": remembering}
        timings = take_turns(
            {name: partial(translate_lines, each, 5, False) for name, each in contenders.items()}, others, ROUNDS
        )
    print(f"time of a sentence with the memory / without: {timings['plain'].speed_up_over(timings['memory'])}")
    loads = [[seconds_to_first_translation(bundle, others[0]) for bundle in arguments.bundles] for _ in range(ROUNDS)]
    print(f"loading takes {statistics.median(larger - smaller for smaller, larger in loads):.2f} s longer")


if __name__ == "__main__":
    main()
