"""`--augmentation basic`: placeholders to copy, and carelessly typed sources.

Runs of versions 1 and 2 resume with it, so its draws of random numbers must not change.
"""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterator

from edgenmt.runtime.text.normalize import normalize, without_accents
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.toolkit.data.corpus import Pair

_WORD_SWAP_RATE = 0.2
_NUMBER_SWAP_RATE = 0.5  # numbers are rare in most corpora
_EDGE_RATE = 0.02
_NOISE_RATE = 0.06
# Shorter words that look the same in two languages are mostly false friends, such as "a" and "me".
_SHORTEST_SHARED_WORD = 3

_WORD_OR_NUMBER = re.compile(r"\w+(?:(?<=\d)[.,:]\d\w*)*")


def augment(pair: Pair, rng: random.Random) -> Iterator[Pair]:
    """Yield a training pair with random placeholders and, now and then, typing noise in its source."""
    source, target = add_placeholders(pair, rng)
    if rng.random() < _NOISE_RATE:
        source = add_typing_noise(source, rng)
    yield Pair(source, target)


def add_placeholders(pair: Pair, rng: random.Random) -> Pair:
    """Replace some words and numbers that occur once on each side with the same placeholder on both.

    Sometimes a placeholder is also added at the start or the end, where emoji and links go.
    """
    source_words, target_words = (Counter(_WORD_OR_NUMBER.findall(text)) for text in pair)
    spans = [
        word
        for word, count in source_words.items()
        if count == 1 == target_words[word] and rng.random() < _swap_rate(word)
    ]
    at_edge = rng.random() < _EDGE_RATE
    if not spans and not at_edge:
        return pair
    # Random numbering trains every placeholder, and makes the model copy rather than count.
    spare, *others = rng.sample(PLACEHOLDERS, len(PLACEHOLDERS))
    swaps = dict(zip(spans, others, strict=False))
    texts = [_WORD_OR_NUMBER.sub(lambda match: swaps.get(match[0], match[0]), text) for text in pair]
    if at_edge:
        texts = [f"{text} {spare}" for text in texts] if rng.random() < 0.5 else [f"{spare} {text}" for text in texts]
    return Pair(*texts)


def add_typing_noise(text: str, rng: random.Random) -> str:
    """Remove a text's capitals, accents or closing punctuation, in a random combination."""
    slips: list[Callable[[str], str]] = [str.lower, without_accents, _lose_final_punctuation]
    careless = text
    for slip in rng.sample(slips, rng.randint(1, len(slips))):
        careless = slip(careless)
    return normalize(careless) or text


def _swap_rate(word: str) -> float:
    if any(character.isdigit() for character in word):
        return _NUMBER_SWAP_RATE
    return _WORD_SWAP_RATE if len(word) >= _SHORTEST_SHARED_WORD else 0.0


def _lose_final_punctuation(text: str) -> str:
    return text.rstrip(".!?…。！？؟।").replace("¿", "").replace("¡", "")
