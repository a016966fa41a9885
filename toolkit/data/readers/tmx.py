"""Reads pairs from a translation memory."""

import io
import logging
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice, product
from pathlib import Path

from edgenmt.runtime.languages import best_matches, canonical
from edgenmt.toolkit.data.readers.columns import settle_languages
from edgenmt.toolkit.data.readers.entries import Entry, Reading
from edgenmt.toolkit.data.readers.tmx_units import read_units
from edgenmt.toolkit.errors import CorpusError

logger = logging.getLogger(__name__)

_SAMPLE_UNITS = 10_000
_LACKS_A_LANGUAGE = "a unit that lacks one of the languages"


def read_tmx(stream: io.BufferedReader, path: Path, reading: Reading) -> Iterator[Entry]:
    units = read_units(stream, path, reading.encoding)
    sample = list(islice(units, _SAMPLE_UNITS))
    tags = [canonical(tag) for tag in dict.fromkeys(tag for unit in sample for tag in unit.languages)]
    if not any(tags):
        raise CorpusError(f"{path} has no translation unit with text in a language; export the memory again")
    # Languages that the user gave may first appear far down, so they are checked at the end.
    languages = reading.source_language, reading.target_language
    if not (languages[0] and languages[1]):
        marks = {canonical(unit.source_language) for unit in sample}
        marked = marks.pop() if len(marks) == 1 else ""
        languages = settle_languages(path, tags, marked if best_matches(marked, tags) else None, reading)
    seen: dict[str, None] = {}
    used: tuple[set[str], set[str]] = set(), set()

    @lru_cache(maxsize=1024)
    def places(unit_languages: tuple[str, ...]) -> list[list[int]]:
        tags = [canonical(tag) for tag in unit_languages]
        seen.update(dict.fromkeys(tags))
        found = [best_matches(language or "", tags) for language in languages]
        for side, flag in enumerate(("--src-lang", "--tgt-lang")):
            if len(variants := {tags[index] for index in found[side]}) > 1:
                raise CorpusError(f"{path} has units with both {' and '.join(sorted(variants))}; give one as {flag}")
            used[side].update(variants)
        return [[], []] if found[0] == found[1] else found

    for unit in chain(sample, units):
        sources, targets = places(tuple(unit.languages))
        if not (sources and targets):
            first, second, *_ = *unit.texts, "", ""
            yield Entry(unit.line, first, second, _LACKS_A_LANGUAGE)
        for source, target in product(sources, targets):  # a unit may have alternative translations
            yield Entry(unit.line, unit.texts[source], unit.texts[target])
    settle_languages(path, list(seen), None, reading)
    source_tags, target_tags = (" and ".join(sorted(variants)) for variants in used)
    logger.info(f"{path}: the source is {source_tags}, and the target {target_tags}")
