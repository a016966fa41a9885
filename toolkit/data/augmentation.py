"""Data augmentation: makes from a corpus the kinds of text that users type and that few corpora have.

Everything is learnt from the corpus itself, so it serves any pair of languages. docs/training.md lists the kinds.
"""

import math
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from edgenmt.runtime.text.normalize import normalize
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.words import UNSPACED, WORD
from edgenmt.toolkit.data.alignment import LONGEST_PHRASE, extract_phrases
from edgenmt.toolkit.data.basic_augmentation import add_typing_noise
from edgenmt.toolkit.data.corpus import Corpus, Pair
from edgenmt.toolkit.data.word_counts import WordCounts

# The chances for each pair.
_LABEL_RATE = 0.3  # an extra pair, which costs only a few tokens
_JOIN_RATE = 0.12
_RUN_ON_RATE = 0.05
_INSERT_RATE = 0.03
_NOISE_RATE = 0.08
_TRANSCRIPT_SHARE = 0.3  # of that noise
_TYPO_RATE = 0.03
_STAMMER_SHARE = 0.05  # of typos
_TITLE_CASE_RATE = 0.015
_EDGE_RATE = 0.02
# The chances for each word that is the same on both sides. The runtime masks every number and most names.
_NUMBER_MASK_RATE = 0.85
_NAME_MASK_RATE = 0.4
_NAME_SWAP_RATE = 0.15
_WORD_MASK_RATE = 0.1
# Shorter words that look the same in two languages are mostly false friends, such as "a" and "me".
_SHORTEST_SHARED_WORD = 3

_SAMPLED_PAIRS = 100_000
_SHORT_SENTENCE = 70  # characters; only such sentences are joined, so that no pair grows very long
_SINGLE_WORD_WEIGHT = 3  # against a longer phrase of the same count
_FULL_STOPS = ".。।۔"
_SENTENCE_ENDS = _FULL_STOPS + "!?…！？؟"
_SEPARATORS = {", ": 10, ": ": 2, "; ": 1, "... ": 1, " — ": 1, " - ": 0.5, " —": 0.5}  # with their shares
_FULL_WIDTH = {", ": "，", ": ": "：", "; ": "；", " ": ""}
_WORD_OR_NUMBER = re.compile(rf"[^\W{UNSPACED.pattern[1:-1]}]+(?:(?<=\d)[.,:]\d[0-9A-Za-z]*)*")
_SPACED_WORD = re.compile(rf"{UNSPACED.pattern}{{1,2}}|\S+")  # about two characters make a word of Chinese
_OPENER = re.compile(r"[¡¿]?((?:\w+ ){0,2}\w+)[,，] ?\w")
_QUOTED = re.compile(r'(["“«„「]) ?([^"“”«»„「」]{1,500}?) ?(["”»“」])')
_PLAIN_QUOTES = '"', '"'
_PUNCTUATION = re.compile(r"[.,;:!?¿¡…\"“”«»()—。，、！？；：؟।](?!(?<=\d.)\d)")


class Augmenter:
    """Varies training pairs at random, with phrases, names and sentences from the corpus."""

    def __init__(self, corpus: Corpus, source: WordCounts, target: WordCounts) -> None:
        self._counts = source, target
        phrases = {self._in_usual_case(phrase): count for phrase, count in extract_phrases(corpus).items()}
        self._labels = [phrase for phrase in phrases if not all(map(source.is_name, phrase.source.split()))]
        self._label_weights = list(accumulate(_label_weight(label, phrases[label]) for label in self._labels))
        self._translations = dict(self._labels)
        self._names = [word for word in source.copied if source.is_name(word) and word.istitle() and len(word) > 2]
        sample = list(corpus[:: 1 + len(corpus) // _SAMPLED_PAIRS])
        self._sentences = [pair for pair in sample if _is_short_sentence(pair)]
        openers = ([_OPENER.match(text) for text in pair] for pair in self._sentences)
        self._openers = [Pair(source[1], target[1]) for source, target in openers if source and target]
        targets = " ".join(pair.target for pair in sample)
        self._apostrophe = max("'’", key=targets.count)
        self._quotes = [_quotation_marks(" ".join(pair.source for pair in sample)), _quotation_marks(targets)]

    def augment(self, pair: Pair, rng: random.Random) -> Iterator[Pair]:
        """Yield a variation of a training pair, and sometimes a label too."""
        if self._labels and rng.random() < _LABEL_RATE:
            label = self._label(rng)
            yield self._careless(_both(_capitalized, label) if rng.random() < 0.7 else label, rng)
        if pair.source == pair.target and self._translations.get(word := pair.source.lower(), word).lower() != word:
            return  # a title that was left untranslated would teach the model to copy a word that it can translate
        is_short = _is_short_sentence(pair) and bool(self._sentences)
        if is_short and rng.random() < _RUN_ON_RATE:
            sentences = [pair, *rng.choices(self._sentences, k=rng.choice([1, 1, 1, 2]))]
            source, target = self._with_placeholders(self._one_typography(_joined(sentences, " ")), rng)
            yield Pair(_as_transcript(source), target)
            return
        if is_short and rng.random() < _JOIN_RATE:
            pair = self._join(pair, rng)
        elif self._labels and rng.random() < _INSERT_RATE:
            pair = self._insert(pair, rng)
        yield self._careless(self._with_placeholders(self._one_typography(pair), rng), rng)

    def _label(self, rng: random.Random) -> Pair:
        return rng.choices(self._labels, cum_weights=self._label_weights)[0]

    def _in_usual_case(self, pair: Pair) -> Pair:
        def recase(text: str, counts: WordCounts) -> str:
            return WORD.sub(lambda word: counts.usual_case.get(word[0], word[0]), text)

        return Pair(*map(recase, pair, self._counts))

    def _continued(self, pair: Pair) -> Pair:
        """Remove each side's first capital, unless its word always has one."""

        def lower(text: str, counts: WordCounts) -> str:
            return WORD.sub(lambda word: counts.usual_case.get(word[0].lower(), word[0]), text, count=1)

        return Pair(*map(lower, pair, self._counts))

    def _join(self, last: Pair, rng: random.Random) -> Pair:
        """Put an interjection, a heading, quotation marks or other clauses before a sentence."""
        kind = rng.random()
        if kind < 0.3 and self._openers:
            return _joined([rng.choice(self._openers), self._continued(last)], ", ")
        if kind < 0.42 and self._labels:
            heading = _both(_capitalized, self._label(rng))
            return _joined([heading, rng.choice([last, self._continued(last)])], ": ")
        if kind < 0.5:
            return self._quoted(last, rng)
        separator = rng.choices(list(_SEPARATORS), list(_SEPARATORS.values()))[0]
        drawn = rng.choices(self._sentences, k=rng.choice([1, 1, 2, 3, 6]) if separator == ", " else 1)
        statements = [pair for pair in drawn if all(text[-1] in _FULL_STOPS for text in pair)]
        clauses = [*(_both(_without_end, pair) for pair in statements), last]
        return _joined([clauses[0], *map(self._continued, clauses[1:])], separator)

    def _insert(self, pair: Pair, rng: random.Random) -> Pair:
        """Find a word and its translation, and quote them, or follow them with brackets, a slash or a list."""
        words = [word for word in WORD.findall(pair.source) if len(word) > _SHORTEST_SHARED_WORD]
        anchors = [Pair(word, self._translations[word]) for word in words if word in self._translations]
        anchor = rng.choice(anchors) if anchors else pair
        patterns = [re.compile(rf"(?<![\w'’-]){re.escape(word)}(?![\w'’-])") for word in anchor] if anchors else []
        if not patterns or any(len(pattern.findall(text)) != 1 for pattern, text in zip(patterns, pair, strict=True)):
            return pair
        kind = rng.random()
        if kind < 0.2:
            new = self._quoted(anchor, rng)
        elif kind < 0.5:
            aside = self._label(rng)
            if self._sentences and rng.random() < 0.3:
                aside = self._continued(_both(_without_end, rng.choice(self._sentences)))
            new = _joined([anchor, _both("({})".format, aside)], " ")
        elif kind < 0.6:
            new = _joined([anchor, self._label(rng)], "/")
        else:
            new = _joined([*(self._label(rng) for _ in range(rng.randint(1, 7))), anchor], ", ")
        return Pair(*(text.join(pattern.split(old)) for pattern, text, old in zip(patterns, new, pair, strict=True)))

    def _quoted(self, pair: Pair, rng: random.Random) -> Pair:
        opening, closing = rng.choice([_PLAIN_QUOTES, self._quotes[0]])
        return _both(lambda text: opening + text + closing, pair)

    def _one_typography(self, pair: Pair) -> Pair:
        """Give a target the corpus's commonest apostrophe and quotation marks. Plain marks in the source stay plain."""
        opening, closing = _PLAIN_QUOTES if '"' in pair.source else self._quotes[1]
        target = _QUOTED.sub(lambda quoted: opening + quoted[2] + closing, pair.target)
        return Pair(pair.source, re.sub(r"(?<=\w)['’](?=\w)", self._apostrophe, target))

    def _with_placeholders(self, pair: Pair, rng: random.Random) -> Pair:
        """Replace some of what occurs once on each side: with a placeholder, or a name with another name.

        Sometimes a placeholder is also added at the start or the end, where emoji and links go.
        """
        # Random numbering trains every placeholder, and makes the model copy rather than count.
        spare, *free = rng.sample(PLACEHOLDERS, len(PLACEHOLDERS))
        swaps: tuple[dict[str, str], dict[str, str]] = {}, {}
        for source, target in self._shared_spans(pair):
            chance = rng.random()
            is_name = self._is_name(source.split()[0])
            if free and chance < (_NAME_MASK_RATE if is_name else _mask_rate(source)):
                swaps[0][source] = swaps[1][target] = free.pop()
            elif is_name and self._names and chance < _NAME_MASK_RATE + _NAME_SWAP_RATE:
                swaps[0][source] = swaps[1][target] = " ".join(rng.choices(self._names, k=rng.choice([1, 1, 1, 2])))
        masked = Pair(*map(_replace_words, pair, swaps))
        if rng.random() < _EDGE_RATE:
            masked = _both((f"{{}} {spare}" if rng.random() < 0.5 else f"{spare} {{}}").format, masked)
        return masked if any(map(str.isalpha, masked.source)) else pair

    def _is_name(self, word: str) -> bool:
        return self._counts[0].is_name(word) and not self._counts[0].usual_case.get(word.lower(), "").islower()

    def _shared_spans(self, pair: Pair) -> list[Pair]:
        """Return the words, numbers and full names that occur once on each side. A number's separators may differ."""
        source_words, target_words = (_WORD_OR_NUMBER.findall(text) for text in pair)
        source_keys, target_keys = (
            [_without_separators(word) for word in side] for side in (source_words, target_words)
        )
        spans: list[Pair] = []
        for word, key in zip(source_words, source_keys, strict=True):
            if key not in target_keys or not source_keys.count(key) == 1 == target_keys.count(key):
                continue
            full_name = f"{spans[-1].source} {word}" if spans else ""
            if (
                word[0].isupper()
                and full_name
                and self._is_name(full_name.split()[0])
                and all(full_name in t for t in pair)
            ):
                spans[-1] = Pair(full_name, full_name)
            else:
                spans.append(Pair(word, target_words[target_keys.index(key)]))
        return spans

    def _careless(self, pair: Pair, rng: random.Random) -> Pair:
        """Now and then, write the source as a hurried typist or a speech recogniser would, or in Title Case."""
        source, target = pair
        if rng.random() < _NOISE_RATE:
            source = _as_transcript(source) if rng.random() < _TRANSCRIPT_SHARE else add_typing_noise(source, rng)
            # Only running text in lowercase is a sentence that lost its full stop. Any other is a label or a heading.
            is_running_text = not source[0].isupper() and len(_SPACED_WORD.findall(source)) > LONGEST_PHRASE
            if pair.source[-1] in _FULL_STOPS and source[-1] not in _FULL_STOPS and not is_running_text:
                target = target.rstrip(_FULL_STOPS) or target
        elif rng.random() < _TITLE_CASE_RATE and len(source) <= _SHORT_SENTENCE:
            source = " ".join(map(_capitalized, source.split()))
        if rng.random() < _TYPO_RATE:
            source = _with_typo(Pair(source, target), rng)
        return Pair(source, target)


def _with_typo(pair: Pair, rng: random.Random) -> str:
    """Return the source with a stammer, or one word's letter dropped, swapped, repeated or capitalised.

    Words that the target copies are spared.
    """
    if rng.random() < _STAMMER_SHARE and (start := WORD.match(pair.source)) and start[0] not in pair.target:
        return f"{pair.source[0]}-{start[0].lower()}{pair.source[start.end() :]}"
    words = [
        word for word in WORD.finditer(pair.source) if len(word[0]) > 2 and word[0].lower() not in pair.target.lower()
    ]
    if not words:
        return pair.source
    word = rng.choice(words)
    at = rng.randrange(word.start() + 1, word.end() - 1)
    first, second = pair.source[at], pair.source[at + 1]
    slips = [second + first, first * 2 + second, first * rng.randint(3, 5) + second, first + second * rng.randint(2, 4)]
    slips += [second] * (len(word[0]) > 4) + [first.upper() + second] * (at == word.start() + 1 and word[0].istitle())
    return pair.source[:at] + rng.choice(slips) + pair.source[at + 2 :]


def _as_transcript(text: str) -> str:
    """Write a text as a speech recogniser does: in lowercase, with no punctuation."""
    return normalize(_PUNCTUATION.sub(lambda mark: " " * (mark[0] < "\u3000"), text.lower())) or text


def _label_weight(label: Pair, count: int) -> float:
    """Weigh a phrase for drawing. The square root gives rare words more practice than the corpus does."""
    return math.sqrt(count - 1) * (1 if " " in label.source else _SINGLE_WORD_WEIGHT)


def _both(change: Callable[[str], str], pair: Pair) -> Pair:
    return Pair(change(pair.source), change(pair.target))


def _joined(pairs: Sequence[Pair], separator: str) -> Pair:
    """Join pairs on both sides. A script without spaces takes the separator's full-width form."""
    sides = zip(*pairs, strict=True)
    wide = _FULL_WIDTH.get(separator, separator)
    return Pair(*((wide if UNSPACED.search(texts[0]) else separator).join(texts) for texts in sides))


def _capitalized(text: str) -> str:
    return text[0].upper() + text[1:]


def _without_end(text: str) -> str:
    return text.rstrip(_SENTENCE_ENDS).replace("¿", "").replace("¡", "") or text


def _is_short_sentence(pair: Pair) -> bool:
    return all(len(text) <= _SHORT_SENTENCE and text[-1] in _SENTENCE_ENDS for text in pair)


def _quotation_marks(text: str) -> tuple[str, str]:
    """Return the commonest opening and closing double quotation mark of a text."""
    counts = Counter((opening, closing) for opening, _, closing in _QUOTED.findall(text))
    return counts.most_common(1)[0][0] if counts else _PLAIN_QUOTES


def _without_separators(word: str) -> str:
    return word.replace(",", "").replace(".", "")


def _mask_rate(word: str) -> float:
    if any(map(str.isdigit, word)):
        return _NUMBER_MASK_RATE
    return _WORD_MASK_RATE if len(word) >= _SHORTEST_SHARED_WORD else 0.0


def _replace_words(text: str, swaps: dict[str, str]) -> str:
    """Replace whole words and numbers of a text, or full names."""
    for name, new in swaps.items():
        text = text.replace(name, new, 1) if " " in name else text
    return _WORD_OR_NUMBER.sub(lambda word: swaps.get(word[0], word[0]), text) if swaps else text
