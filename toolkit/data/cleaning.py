"""Leaves out the pairs that would harm training, and says which and why."""

import bisect
import logging
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgenmt.runtime.io.text_files import excerpt
from edgenmt.runtime.text.normalize import normalize
from edgenmt.toolkit.data.corpus import Corpus, Pair, RawPair
from edgenmt.toolkit.errors import CorpusError

logger = logging.getLogger(__name__)

# Added to both sizes, in bytes, so that "OK" may translate "De acuerdo".
_SIZE_SLACK = 15
# Only an escape in JSON can make these, and no tokeniser takes them.
BROKEN = re.compile("[\0\ud800-\udfff]")

_MAX_SHIFT = 10  # lines
_WINDOW = 100  # pairs
_FEWEST_PAIRS = 20
_LEAST_CORRELATION = 0.5
_LEAST_LEAD = 0.3  # by which the shifted correlation must exceed the unshifted one
_STANDARD_ERRORS = 4  # in a short window, chance alone gives high correlations


@dataclass(frozen=True)
class CleaningRules:
    """Which pairs to leave out. Each field is the training setting of the same name."""

    max_characters: int
    max_length_ratio: float  # 0 is no limit
    keep_duplicates: bool


class Cleaner:
    """Joins the pairs of several files into one corpus, and counts those that it leaves out. Use each one once."""

    def __init__(self, rules: CleaningRules) -> None:
        self._rules = rules
        self._names: list[str] = []
        self._starts: list[int] = []  # the index of each file's first pair
        self._lines = array("q")  # the line number of each pair that is kept
        self._counts: Counter[tuple[str, str]] = Counter()  # by file and reason
        self._samples: dict[tuple[str, str], str] = {}

    def clean(self, files: Sequence[tuple[str, Iterable[RawPair]]], weights: Sequence[float] = ()) -> Corpus:
        """Read each named file's pairs, and log one warning for each file and reason for leaving some out.

        `weights` is empty, or has one weight for each file.
        """
        corpus = Corpus.of(self._usable_pairs(files))
        if weights:
            corpus.weights = np.array(weights, np.float32).repeat(np.diff([*self._starts, len(corpus)]))
        if not corpus:
            reasons = " or ".join(dict.fromkeys(reason for _, reason in self._counts))
            raise CorpusError(
                f"every pair of {', '.join(self._names)} is left out for {reasons}; give finished translations"
            )
        fits = np.ones(len(corpus), bool)
        for name, start, end in zip(self._names, self._starts, [*self._starts[1:], len(corpus)], strict=True):
            if shift := find_shift(corpus[start:end].sizes()):
                logger.warning(
                    f"{name}: the sides look shifted from about line {self._lines[start + shift.start]:,}, where the "
                    f"translations stand {abs(shift.distance)} too {'far down' if shift.distance > 0 else 'high up'}; "
                    "look there for a missing or a split line"
                )
        if ratio := self._rules.max_length_ratio:
            sizes = corpus.sizes()
            # Scripts differ in the bytes that they need, so the corpus's own ratio is the measure.
            sizes[:, 0] *= np.median(sizes[:, 1] / sizes[:, 0])
            fits = sizes.max(axis=1) + _SIZE_SLACK <= ratio * (sizes.min(axis=1) + _SIZE_SLACK)
        for index in np.flatnonzero(~fits).tolist():
            name = self._names[bisect.bisect_right(self._starts, index) - 1]
            reason = f"one side over {ratio:g} times as long as the other (--max-length-ratio)"
            self._leave_out(name, reason, self._lines[index], corpus[index])
        for (name, reason), count in self._counts.items():
            logger.warning(
                f"{name}: pairs left out for {reason}: {count:,}, the first at {self._samples[name, reason]}"
            )
        if not fits.any():
            raise CorpusError("no pair has sides of like length; check the files, or give --max-length-ratio 0")
        return corpus[fits]

    def _usable_pairs(self, files: Sequence[tuple[str, Iterable[RawPair]]]) -> Iterator[Pair]:
        """Yield the normalised pairs that pass every rule but the length ratio, which needs the whole corpus."""
        # Among five million 64-bit hashes, two are alike by chance once in a million corpora.
        seen: set[int] = set()
        longest = self._rules.max_characters
        drops_duplicates = not self._rules.keep_duplicates
        for name, raw_pairs in files:
            self._names.append(name)
            self._starts.append(len(self._lines))
            for line, source, target, problem in raw_pairs:
                pair = source, target = Pair(normalize(source), normalize(target))
                if problem:
                    self._leave_out(name, problem, line, pair)
                elif not (source and target):
                    self._leave_out(name, "a blank side", line, pair)
                elif len(source) > longest or len(target) > longest:
                    self._leave_out(name, f"a side of over {longest:,} characters (--max-characters)", line, pair)
                elif not (source + target).isprintable() and BROKEN.search(source + target):
                    self._leave_out(name, "a NUL or half a character", line, pair)
                elif drops_duplicates and (key := hash(pair)) in seen:
                    self._leave_out(name, "repeating an earlier pair (--keep-duplicates)", line, pair)
                else:
                    if drops_duplicates:
                        seen.add(key)
                    self._lines.append(line)
                    yield pair

    def _leave_out(self, name: str, reason: str, line: int, pair: Pair) -> None:
        self._counts[name, reason] += 1
        if (name, reason) not in self._samples:
            self._samples[name, reason] = f"line {line:,}: {excerpt(*pair)}"


class Shift(NamedTuple):
    """A misalignment of the two sides, as a missing or a split line causes."""

    start: int  # the index of the first misaligned pair
    distance: int  # the translation of pair N is the target of pair N + distance


def find_shift(sizes: NDArray[np.float32]) -> Shift | None:
    """Find where the source lengths begin to correlate better with the targets a few lines away than with their own.

    `sizes` holds the length of each source and target, with shape (pairs, 2).
    """
    if len(sizes) < _FEWEST_PAIRS:
        return None
    source = np.log(sizes[:, 0])
    target = np.pad(np.log(sizes[:, 1]), _MAX_SHIFT, mode="mean")
    shifted = np.lib.stride_tricks.sliding_window_view(target, len(sizes))  # (distances, pairs)
    window = min(_WINDOW, len(sizes))
    first = len(sizes) % window  # a shift lasts to the end of the file, so skip the remainder at the start
    sources = _standardize(source[first:], window)
    correlations = np.stack([(sources * _standardize(row[first:], window)).mean(axis=1) for row in shifted])
    least = np.maximum(correlations[_MAX_SHIFT] + _LEAST_LEAD, max(_LEAST_CORRELATION, _STANDARD_ERRORS / window**0.5))
    if not len(misaligned := np.flatnonzero(correlations.max(axis=0) > least)):
        return None
    best = int(correlations[:, misaligned[0]].argmax())
    end = first + (int(misaligned[0]) + 1) * window
    near = slice(max(0, end - 3 * window), end)
    as_given, moved = (source[near] - shifted[row, near] for row in (_MAX_SHIFT, best))
    usual = np.median(as_given)
    # The shift starts where the shifted pairs begin to fit better than the given ones.
    gains = np.cumsum(np.abs(as_given - usual) - np.abs(moved - usual))
    return Shift(near.start + int(np.argmin([0, *gains[:-1]])), best - _MAX_SHIFT)


def _standardize(values: NDArray[np.float32], window: int) -> NDArray[np.float32]:
    """Cut `values` into rows of `window`, each scaled to mean 0 and standard deviation 1."""
    rows = values.reshape(-1, window)
    standard: NDArray[np.float32] = (rows - rows.mean(axis=1, keepdims=True)) / (rows.std(axis=1, keepdims=True) + 1e-3)
    return standard
