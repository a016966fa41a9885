"""A shared machine's speed drifts, so contenders take turns and ratios are taken within a round."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from edgenmt.runtime import Translator

Translate = Callable[[list[str]], list[str]]


class Timing(NamedTuple):
    seconds: list[float]  # by round
    output: list[str]

    @property
    def rate(self) -> float:
        return len(self.output) / statistics.median(self.seconds)

    def speed_up_over(self, other: "Timing") -> str:
        ratios = [theirs / ours for theirs, ours in zip(other.seconds, self.seconds, strict=True)]
        return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def translate_lines(translator: Translator, beam: int, whole_file: bool, lines: list[str]) -> list[str]:
    if whole_file:
        return [result.text for result in translator.translate_batch(lines, beam_size=beam)]
    return [translator.translate(line, beam_size=beam) for line in lines]


def take_turns(contenders: Mapping[str, Translate], lines: list[str], rounds: int) -> dict[str, Timing]:
    for translate in contenders.values():
        translate(lines[:32])
    timings = {name: Timing([], []) for name in contenders}
    for _ in range(rounds):
        for name, translate in contenders.items():
            start = time.perf_counter()
            timings[name].output[:] = translate(lines)
            timings[name].seconds.append(time.perf_counter() - start)
    return timings
