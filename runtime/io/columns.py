"""Decides which of a file's languages, columns or keys is the source and which the target."""

from collections.abc import Sequence
from pathlib import Path

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from edgenmt.runtime.languages import Label, best_matches, parse_label, primary_language
from edgenmt.runtime.text.normalize import normalize
from edgenmt.toolkit.data.readers.entries import Reading, excerpt
from edgenmt.toolkit.errors import CorpusError

_SAMPLE_CHARACTERS = 20_000
# Less text than this is too little to overrule the order of the columns.
_LEAST_CHARACTERS = 100


def is_reversed(first: Sequence[str], second: Sequence[str], source: str | None, target: str | None) -> bool:
    """True only if `first` reads as the target language and `second` as the source language."""
    texts = [" ".join(column)[:_SAMPLE_CHARACTERS] for column in (first, second)]
    if not source or not target or min(map(len, texts)) < _LEAST_CHARACTERS:
        return False
    identifier, languages = (
        LanguageIdentifier.from_model_file(MODEL_FILE),
        [primary_language(target), primary_language(source)],
    )
    if len(set(languages) & set(identifier.labels)) < 2:
        return False
    identifier.set_languages(languages)
    return [identifier.classify(text)[0] for text in texts] == languages


_FLAGS = ("--src-lang", "--tgt-lang")
_MOST_LISTED = 12
# Indonesian and Norwegian, but far more often a row's number.
_ALSO_NUMBERS = ("id", "no", "nr")


def read_labels(names: Sequence[str], reading: Reading) -> list[Label]:
    return [parse_label(name, (reading.source_language, reading.target_language)) for name in names]


def find_named(names: Sequence[str], columns: tuple[str, str]) -> tuple[int, int] | None:
    known = [normalize(name).casefold() for name in names]
    source, target = (normalize(name).casefold() for name in columns)
    return (known.index(source), known.index(target)) if known.count(source) == known.count(target) == 1 else None


def pick_sides(path: Path, names: Sequence[str], reading: Reading) -> tuple[int, int]:
    """By language, or else by such names as source and target. A name that is empty is never picked."""
    labels = read_labels(names, reading)
    tags = [label.language for label in labels]
    if len(set(filter(None, tags))) > 2:
        asked = (reading.source_language, reading.target_language)
        tags = [None if tag in _ALSO_NUMBERS and tag not in asked else tag for tag in tags]
    by_side = [[index for index, label in enumerate(labels) if label.side == side] for side in (0, 1)]
    if len(set(filter(None, tags))) >= 2:
        marked = tags[by_side[0][0]] if len(by_side[0]) == 1 else None
        found = [best_matches(language, tags) for language in settle_languages(path, tags, marked, reading)]
    else:
        found = by_side
        for side in (0, 1):  # such as English beside Translation
            found[side] = found[side] or [i for i, tag in enumerate(tags) if tag and found[1 - side] not in ([], [i])]
        for side, language in enumerate((reading.source_language, reading.target_language)):
            if language and (named := best_matches(language, tags)) and named == found[1 - side]:
                found.reverse()  # the language that was asked for outranks the file's own direction
    if [len(indexes) for indexes in found] != [1, 1] or found[0] == found[1]:
        raise CorpusError(
            f"{path} has {listed(names)}, which leaves open what to translate from and to; give --columns SOURCE,TARGET"
        )
    return found[0][0], found[1][0]


def settle_languages(path: Path, tags: Sequence[str | None], marked: str | None, reading: Reading) -> tuple[str, str]:
    """Fill in what the user left out, where the file leaves one choice. It has `marked` as its source."""
    distinct = [tag for tag in dict.fromkeys(tags) if tag]
    languages = [reading.source_language, reading.target_language]
    if marked and not any(languages):
        languages[0] = marked if _is_all_one_language(marked, distinct) else primary_language(marked)
    for flag, language in zip(_FLAGS, languages, strict=True):
        if language and not best_matches(language, distinct):
            raise CorpusError(f"{path} has no text in {language}, only in {', '.join(distinct)}; give one as {flag}")
    for side in (0, 1):
        if not languages[side] and (other := languages[1 - side]):
            rest = [tag for index, tag in enumerate(distinct) if index not in best_matches(other, distinct)]
            if len(rest) == 1 and primary_language(rest[0]) == primary_language(other):
                languages[side] = rest[0]
            elif len({primary_language(tag) for tag in rest}) == 1:
                languages[side] = primary_language(rest[0])
    source, target = languages
    if not source or not target:
        flags = " and ".join(flag for flag, language in zip(_FLAGS, languages, strict=True) if not language)
        raise CorpusError(f"{path} has text in {', '.join(distinct)}; say which way to translate with {flags}")
    if best_matches(source, distinct) == best_matches(target, distinct):
        raise CorpusError(f"{source} and {target} are the same text of {path}; give two of {', '.join(distinct)}")
    reading.source_language, reading.target_language = source, target
    return source, target


def note_languages(names: Sequence[str], reading: Reading) -> None:
    """Columns that were picked some other way may still say what languages they hold."""
    source, target = (label.language and primary_language(label.language) for label in read_labels(names, reading))
    if source and target:
        reading.source_language = reading.source_language or source
        reading.target_language = reading.target_language or target


def listed(names: Sequence[str]) -> str:
    shown = [excerpt(name) for name in names if name]
    return ", ".join(shown[:_MOST_LISTED]) + ", …" * (len(shown) > _MOST_LISTED) or "no named text"


def _is_all_one_language(tag: str, tags: Sequence[str]) -> bool:
    """Whether the file is in variants of one language only, such as en-us and en-gb."""
    return {primary_language(other) for other in tags} == {primary_language(tag)}
