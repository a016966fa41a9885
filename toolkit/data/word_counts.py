"""Counts a corpus's words, to learn each one's usual case, which ones are names, and which mark its two languages."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property

from edgenmt.runtime.bundle.known_words import KnownWords
from edgenmt.runtime.text.words import WORD
from edgenmt.toolkit.data.corpus import Pair

_MAX_PAIRS = 1_000_000  # a larger corpus is sampled
# Kings and saints have their names translated, but other people do not, so a modest share of copies makes a name.
_LEAST_NAME_SHARE = 0.15
_LEAST_NAME_USE = 0.15  # copies of a name, as a share of the uses of the ordinary word with its spelling
# A model copies a name reliably, and knows its gender, once it has seen it copied this often and this consistently.
_LEARNT_COUNT = 100
_LEARNT_SHARE = 0.95
# A corpus copies names if it copies this share of the capitalised words that it has once, and at least this many.
_LEAST_COPIED_SHARE = 0.6
_LEAST_RARE_NAMES = 5
_MARKERS = 5000
_MARKER_RATIO = 15  # a marker is this many times as frequent in the target as in the source
_LEAST_COUNT = 3


class WordCounts:
    """How often each spelling of a word occurs on one side of a corpus."""

    def __init__(self) -> None:
        self.total: Counter[str] = Counter()
        self.initial: Counter[str] = Counter()  # as a text's first word, whose capital says nothing
        self.copied: Counter[str] = Counter()  # capitalised, and on the other side too
        self.copied_initial: Counter[str] = Counter()
        self.replaced: Counter[tuple[str, str]] = Counter()  # the only capitalised words that the sides do not share

    def add(self, words: list[str], translation: list[str]) -> None:
        """Count the words of one text, given those of the other side."""
        self.total.update(words)
        if not words:
            return
        self.initial[words[0]] += 1
        self.copied_initial[words[0]] += words[0] in translation
        own = []
        for word in words:
            if word[0].isupper() and word in translation:
                self.copied[word] += 1
            elif word[0].isupper():
                own.append(word)
        if len(own) == 1 and len(others := [w for w in translation if w[0].isupper() and w not in words]) == 1:
            self.replaced[own[0], others[0]] += 1

    def is_name(self, word: str, share: float = 0.5) -> bool:
        """Tell whether a spelling is capitalised, and copied in at least this share of its uses as a name."""
        copied, total = self.copied[word], self.total[word]
        if ordinary := self.total[word.lower()]:
            copied, total = copied - self.copied_initial[word], total - self.initial[word]
        return copied > 0 and copied >= share * total and copied >= _LEAST_NAME_USE * ordinary

    @cached_property
    def usual_case(self) -> dict[str, str]:
        """The commonest spelling of each word inside a sentence, by its lowercase form."""
        best: dict[str, tuple[int, str]] = {}
        for word, count in self.total.items():
            inner = count - self.initial[word]
            spelling = word if inner or self.is_name(word) else word.lower()
            # Titles and headings capitalise ordinary words, so a lowercase sighting counts for more.
            candidate = inner * (3 if word.islower() else 1), spelling
            best[word.lower()] = max(best.get(word.lower(), candidate), candidate)
        return {lower: spelling for lower, (_, spelling) in best.items()}

    def copies_names(self) -> bool:
        """Tell whether most of the capitalised words that occur once are on the other side too."""
        rare = [word for word, count in self.total.items() if count == 1 and word.istitle() and not self.initial[word]]
        return sum(map(self.copied.__getitem__, rare)) >= max(_LEAST_RARE_NAMES, _LEAST_COPIED_SHARE * len(rare))

    def fragile_names(self) -> set[str]:
        """Return the names that a model might garble or translate."""
        names = {word for word in self.copied if len(word) > 1 and self.is_name(word, _LEAST_NAME_SHARE)}
        learnt = {word for word in names if self.copied[word] >= max(_LEARNT_COUNT, _LEARNT_SHARE * self.total[word])}
        # Some translators write María for Mary where most write Mary. London is never commoner than Londres.
        for (word, other), count in self.replaced.items():
            is_capitalized = self.usual_case[word.lower()] == word
            if is_capitalized and other in learnt and 4 * count >= self.total[word] <= self.copied[other]:
                names.add(word)
        return names - learnt


def count_words(pairs: Sequence[Pair]) -> tuple[WordCounts, WordCounts]:
    """Count the words of the source side and of the target side."""
    source, target = WordCounts(), WordCounts()
    for pair in pairs[:: 1 + len(pairs) // _MAX_PAIRS]:
        source_words, target_words = WORD.findall(pair.source), WORD.findall(pair.target)
        source.add(source_words, target_words)
        target.add(target_words, source_words)
    return source, target


def record_known_words(
    source: WordCounts, target: WordCounts, vocabulary: Collection[str] | None, earlier: KnownWords | None
) -> KnownWords:
    """Make a model's record of its words. When fine-tuning, it extends the `earlier` one.

    `vocabulary` is that of a `word` model, which can read no other word.
    """
    copies_names = earlier.copies_names if earlier else source.copies_names()
    words = set(source.usual_case.values())
    names: set[str] = set()
    if copies_names:
        names = source.fragile_names()
        once = {word for word, count in source.total.items() if count == 1 and word[0].isupper()}
        # A user's own term is worth translating though it occurs once; a stray in a large corpus is not.
        words -= names if earlier else names | once
        names -= once  # it may be private, and an unknown name is protected anyway
    if vocabulary is not None:
        words = {word for word in words if word in vocabulary or word.capitalize() in vocabulary}
    capitals = {
        word for word in target.usual_case.values() if not word.islower() and target.total[word] >= _LEAST_COUNT
    }
    markers = _markers(target, source)
    if earlier:
        names = {*(earlier.names - words), *(names - earlier.words)}
        markers = (earlier.target_markers - {word.lower() for word in words}) | (markers & earlier.target_markers)
        words |= earlier.words
        capitals |= earlier.target_capitals
    return KnownWords(copies_names, frozenset(words), frozenset(names), frozenset(markers), frozenset(capitals))


def _markers(own: WordCounts, other: WordCounts) -> frozenset[str]:
    """Return the frequent lowercase words of one side that the other side seldom has."""
    elsewhere: Counter[str] = Counter()
    for word, count in other.total.items():
        elsewhere[word.lower()] += count
    return frozenset(
        word.lower()
        for word, count in own.total.most_common(_MARKERS)
        if count >= max(_LEAST_COUNT, _MARKER_RATIO * elsewhere[word.lower()])
    )
