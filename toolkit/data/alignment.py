"""Word alignment by IBM Model 1, and the short phrases that it shows to be translations of each other."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from edgenmt.runtime.text.words import UNSPACED, WORD
from edgenmt.toolkit.data.corpus import Corpus, Pair

MAX_LINKS = 15_000_000  # between a source and a target token of one pair; bounds time and memory
LONGEST_PHRASE = 3  # source words; the translation may have one more
_ITERATIONS = 4
_MAX_PAIRS = 600_000
_DIAGONAL = 2.0  # how strongly words at like positions are preferred, as in fast_align
_NULL_WEIGHT = 0.3  # of the word that stands for no word
_LEAST_POSTERIOR = 0.4
_LEAST_SHARE = 0.3  # of a phrase's translations, for the commonest to be trusted
_WHOLE_PAIR_VOTES = 3  # a pair that is only the phrase shows how it is translated when it stands alone
# A frequent word that almost never stands before punctuation, such as an article, cannot end a phrase.
_FREQUENT = 30
_LEAST_FINAL_SHARE = 0.03
_TOKEN = re.compile(rf"{WORD.pattern}(?:['’-]{WORD.pattern}){{0,4}}|{UNSPACED.pattern}|\d+|\S")


class Links:
    """Every pairing of a source token with a target token of the same sentence pair."""

    def __init__(self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> None:
        self.source_lengths, self.target_lengths = (
            np.array([*map(len, side)], np.int32) for side in (sources, targets)
        )
        self.source_ids, self.target_ids = (np.fromiter(chain(*side), np.int64) for side in (sources, targets))
        fan_in = self.source_lengths.repeat(self.target_lengths)
        first_source = (self.source_lengths.cumsum() - self.source_lengths).repeat(self.target_lengths)
        # For each link, the positions of its two tokens in the concatenated sentences.
        self.target = np.arange(len(fan_in), dtype=np.int32).repeat(fan_in)
        self.source = np.arange(len(self.target), dtype=np.int32)
        self.source += (first_source - fan_in.cumsum() + fan_in).astype(np.int32).repeat(fan_in)
        size = int(self.target_ids.max()) + 1
        keys, entry = np.unique(self.source_ids[self.source] * size + self.target_ids[self.target], return_inverse=True)
        # An entry is a distinct pair of ids: a cell of the translation table.
        self.entry = entry.astype(np.int32)
        self.entry_source, self.entry_target = np.divmod(keys, size)

    def translation_table(self) -> NDArray[np.floating]:
        """Fit IBM Model 1 by expectation-maximisation, and return p(target | source) for each entry."""
        probability: NDArray[np.floating] = np.ones(len(self.entry_source))
        for _ in range(_ITERATIONS):
            share = probability[self.entry]
            share /= np.bincount(self.target, share)[self.target]
            probability = _normalized(np.bincount(self.entry, share), self.entry_source)
        return probability

    def aligned(self) -> NDArray[np.bool_]:
        """Tell which links join translations, by training both directions to agree (Liang, Taskar and Klein 2006)."""
        distance = _relative(self.source_lengths)[self.source] - _relative(self.target_lengths)[self.target]
        prior = np.exp(-_DIAGONAL * np.abs(distance))
        directions = (
            (self.entry_source, self.target, self.target_ids),
            (self.entry_target, self.source, self.source_ids),
        )
        expected: NDArray[np.generic] = np.bincount(self.entry, prior)
        for _ in range(_ITERATIONS + 1):
            posterior = np.ones(len(prior), np.float32)
            for given, position, ids in directions:
                share = _normalized(expected, given).astype(np.float32)[self.entry] * prior
                null = _NULL_WEIGHT * np.bincount(ids)[ids] / len(ids)
                posterior *= share / (np.bincount(position, share, len(ids)) + null).astype(np.float32)[position]
            expected = np.bincount(self.entry, posterior) + 1e-12
        return posterior >= _LEAST_POSTERIOR


def _normalized(counts: NDArray[np.generic], groups: NDArray[np.int64]) -> NDArray[np.floating]:
    """Divide each count by the total of its group."""
    values = counts.astype(np.float64)
    return values / np.bincount(groups, values)[groups]


def _relative(lengths: NDArray[np.int32]) -> NDArray[np.float32]:
    """Return the position of each token in its sentence, from 0 to 1."""
    positions = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
    relative: NDArray[np.float32] = ((positions + 0.5) / lengths.repeat(lengths)).astype(np.float32)
    return relative


def extract_phrases(corpus: Corpus) -> dict[Pair, int]:
    """Find the short source phrases that have one usual translation. Return them in lowercase, with their counts."""
    sentences = _shortest_sentences(corpus)
    ids: defaultdict[str, int] = defaultdict(lambda: len(ids))
    links = Links(*([[ids[token] for token in pair[side]] for pair in sentences] for side in (0, 1)))
    aligned = links.aligned()
    source_of, target_of = np.full(len(links.target_ids), -1), np.full(len(links.source_ids), -1)
    source_of[links.target[aligned]], target_of[links.source[aligned]] = links.source[aligned], links.target[aligned]
    del links, aligned
    # The sentences are concatenated, and an empty token ends each, so that no phrase crosses from one to the next.
    source, target = (list(chain.from_iterable(pair[side] for pair in sentences)) for side in (0, 1))
    votes = Counter(_consistent_phrases(source, target, target_of.tolist(), source_of.tolist()))
    for pair in sentences:
        words = [tuple(token for token in tokens if token[:1].isalnum()) for tokens in pair]
        if words[0] != words[1] and len(words[0]) <= LONGEST_PHRASE and (words[0], words[1]) in votes:
            votes[words[0], words[1]] += _WHOLE_PAIR_VOTES
    totals: Counter[tuple[str, ...]] = Counter()
    for (phrase, _), count in votes.items():
        totals[phrase] += count
    phrases = {}
    for (phrase, translation), count in votes.most_common():
        if count >= max(2, _LEAST_SHARE * totals.pop(phrase, np.inf)):
            phrases[Pair(_joined(phrase), _joined(translation))] = count
    return phrases


def _shortest_sentences(corpus: Corpus) -> list[tuple[list[str], list[str]]]:
    """Tokenise as many pairs as `MAX_LINKS` allows, in lowercase. The shortest are taken, since they align best."""
    sample = corpus[:: 1 + len(corpus) // _MAX_PAIRS]
    sentences = []
    links = 0
    for index in np.argsort(sample.sizes().sum(axis=1), kind="stable").tolist():
        source, target = ([*_TOKEN.findall(text.lower().replace("’", "'")), ""] for text in sample[index])
        sentences.append((source, target))
        if (links := links + len(source) * len(target)) > MAX_LINKS:
            break
    return sentences


def _consistent_phrases(
    source: list[str], target: list[str], target_of: list[int], source_of: list[int]
) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Yield the pairs of phrases whose words align only with each other. An unaligned word has the position -1."""
    unfinished = _non_final_words(source), _non_final_words(target)
    for start, low in enumerate(target_of):
        high = low
        for end in range(start, start + LONGEST_PHRASE if low >= 0 else start):
            if not source[end][:1].isalpha():
                break
            if (position := target_of[end]) < 0:
                continue
            low, high = min(low, position), max(high, position)
            if high - low > LONGEST_PHRASE or source[end] in unfinished[0] or target[high] in unfinished[1]:
                continue
            inside = range(low, high + 1)
            if all(target[i][:1].isalpha() and (source_of[i] < 0 or start <= source_of[i] <= end) for i in inside):
                # An unaligned word just before belongs to the phrase, as "I" does in "quiero agua", "I want water".
                extends = end > start and source_of[low - 1] < 0 and target[low - 1][:1].isalpha()
                yield tuple(source[start : end + 1]), tuple(target[low - extends : high + 1])


def _non_final_words(tokens: list[str]) -> set[str]:
    final = Counter(word for word, following in pairwise(tokens) if not following[:1].isalnum())
    counts = Counter(tokens)
    return {word for word, count in counts.items() if count >= _FREQUENT and final[word] < _LEAST_FINAL_SHARE * count}


def _joined(words: Sequence[str]) -> str:
    return ("" if all(map(UNSPACED.match, words)) else " ").join(words)
