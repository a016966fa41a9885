"""Detects the language of a text with py3langid, leaning towards the languages that the server has."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import py3langid

from edgenmt.runtime.documents.translate import document_prose
from edgenmt.runtime.languages import primary_language
from edgenmt.runtime.options import Deadline, TextFormat
from edgenmt.runtime.text.words import WORD

# Prior odds against a language that no model has. Confining the choice to the server's languages would pass French
# for Spanish, and even odds would take a third of Spanish labels for Galician and the like. A source has better odds
# than a target, since a model warns of a text in the wrong language, and a text that is sent back gets no such check.
_SOURCE_ODDS = 24
_OTHER_ODDS = 8
_MARKER_ODDS = 30  # more, for a text whose every word is typical of the language
_CONTEXT_ODDS = 3  # more, for the language of the list that a text is in

_SAMPLE_PARTS = 8
_PART_CHARACTERS = 250
_NOT_PROSE = re.compile(r"</?[A-Za-z!][^<>]*>|(?<!\S)(?:\S*(?:://|@)|www\.)\S*")
_DETECTOR_CODES = {"nb": "no"}


class Guess(NamedTuple):
    """A language, and the probability that a text is in it."""

    language: str
    probability: float


def load_detector() -> None:
    """Load py3langid's model, which takes a second and would otherwise happen at the first detection."""
    py3langid.rank("load")


class LanguageDetector:
    """Ranks languages for a text. A language that the server has is named by the server's code for it.

    `sources` are the codes that can be translated from, and `others` the server's other codes. `markers` has, by
    code, lowercase words that are typical of the language, which help where a text has too few n-grams.
    A text with no letters is given the first of these codes, with a probability of 0.
    """

    def __init__(self, sources: Sequence[str], others: Sequence[str], markers: Mapping[str, Collection[str]]) -> None:
        self._sources = _by_detector_code(sources)
        self._codes = _by_detector_code(others) | self._sources
        self._markers = [(_detector_code(code), words) for code, words in markers.items()]

    def rank(self, texts: Sequence[str], text_format: TextFormat = "text") -> list[Guess]:
        """Return the possible languages of some texts taken as one, the likeliest first."""
        return self._rank(_sample("\n".join(_prose(texts, text_format))))

    def detect_each(self, texts: Sequence[str], text_format: TextFormat, context: Guess) -> list[Guess]:
        """Return each text's language. One that is too short to tell takes `context`, the language of them all."""
        samples = map(_sample, Deadline(None).watch(_prose(texts, text_format)))
        guesses = (self._rank(sample, context.language)[0] for sample in samples)
        return [guess if guess.probability else Guess(context.language, 0.0) for guess in guesses]

    def _rank(self, sample: str, context: str | None = None) -> list[Guess]:
        if not any(map(str.isalpha, sample)):
            return [Guess(next(iter((self._sources or self._codes).values())), 0.0)]
        likelihoods = self._likelihoods(sample)
        words = WORD.findall(sample.lower())
        odds = dict.fromkeys(self._codes, float(_OTHER_ODDS)) | dict.fromkeys(self._sources, float(_SOURCE_ODDS))
        for language, markers in self._markers if words else ():
            share = sum(word in markers for word in words) / len(words)
            odds[language] *= _MARKER_ODDS ** (share * share)  # a few are no sign: French has Spanish's de and la
        scores = {self._codes.get(code, code): each * odds.get(code, 1) for code, each in likelihoods.items()}
        if context in scores:
            scores[context] *= _CONTEXT_ODDS
        total = sum(scores.values())
        return [Guess(code, scores[code] / total) for code in sorted(scores, key=scores.__getitem__, reverse=True)]

    def _likelihoods(self, sample: str) -> dict[str, float]:
        """Return the likelihood of a text in each language, relative to the best."""
        # The spaces let a single word match the n-grams that start and end words.
        padded = f" {sample} "
        # Dialects, which have three-letter codes, would only take texts from their standard languages.
        scores = {code: score for code, score in py3langid.rank(padded) if len(code) == 2 or code in self._codes}
        # Naive Bayes is overconfident; this temperature is the one that py3langid calibrates its probabilities with.
        temperature = math.sqrt(len(padded.encode()))
        best = max(scores.values())
        likelihoods = {code: math.exp((score - best) / temperature) for code, score in scores.items()}
        # A source that py3langid lacks looks like some language that the server lacks. Two cannot be told apart.
        if len(unknown := self._sources.keys() - scores.keys()) == 1:
            nearest = max(likelihoods.pop(code) for code in scores.keys() - self._codes.keys())
            likelihoods[unknown.pop()] = nearest if len(self._sources) == 1 else nearest / _SOURCE_ODDS
        return likelihoods


def _prose(texts: Sequence[str], text_format: TextFormat) -> Sequence[str]:
    """Return the texts without the parts of a document that are not translated, such as scripts and code."""
    deadline = Deadline(None)
    return [document_prose(text, text_format, deadline) for text in deadline.watch(texts)]


def _sample(text: str) -> str:
    """Return parts from all over a text, without tags and addresses. Its start alone may be a licence or a quote."""
    text = " ".join(_NOT_PROSE.sub(" ", text).split())
    if len(text) <= _SAMPLE_PARTS * _PART_CHARACTERS:
        return text
    starts = (part * len(text) // _SAMPLE_PARTS for part in range(_SAMPLE_PARTS))
    return " ".join(text[start : start + _PART_CHARACTERS] for start in starts)


def _detector_code(code: str) -> str:
    language = primary_language(code)
    return _DETECTOR_CODES.get(language, language)


def _by_detector_code(codes: Sequence[str]) -> dict[str, str]:
    """Map py3langid's code for each language to the server's, or to the bare language where that has variants."""
    found: dict[str, str] = {}
    for code in codes:
        if found.setdefault(_detector_code(code), code) != code:
            found[_detector_code(code)] = primary_language(code)
    return found
