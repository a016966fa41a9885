"""The server's table of translators, and the search in it for a request's source and target languages."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import permutations
from pathlib import Path

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.languages import can_chain, known_language, normalize_tag, primary_language
from edgenmt.runtime.translator import Translator


class Models:
    """The server's translators, by language pair. Every route learns the languages from this one table."""

    def __init__(self, translators: Mapping[Path, Translator], glossary: Path | None = None) -> None:
        """A pair that no bundle has is served by the first two that chain into it, with the terms of `glossary`."""
        self._by_pair: dict[tuple[str, str], Translator] = {}
        folders: dict[tuple[str, str], Path] = {}
        for folder, translator in translators.items():
            pair = normalize_tag(translator.source_language), normalize_tag(translator.target_language)
            if folders.setdefault(pair, folder) != folder:
                raise InputError(
                    f"{folders[pair]} and {folder} both translate {' to '.join(pair)}; serve one, or use two ports"
                )
            self._by_pair[pair] = translator
        self._chains: dict[tuple[str, str], Translator] = {}
        for ((source, written), first), ((read, target), second) in permutations(self._by_pair.items(), 2):
            if not (all(map(known_language, (source, written, read, target))) and can_chain(written, read)):
                continue
            is_served = any(_distances((source, target), pair) for pair in self._by_pair | self._chains)
            if not (is_served or is_same_language(source, target)):
                self._chains[source, target] = first._chained(second, glossary)
        self.find = lru_cache(maxsize=64)(self._find)

    def __str__(self) -> str:
        return ", ".join(f"{source} to {target}" for source, target in self.pairs)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each translator's source and target, spelled as its bundle spells them, in the order of the bundles."""
        return [(model.source_language, model.target_language) for model in (self._by_pair | self._chains).values()]

    def is_chain(self, translator: Translator) -> bool:
        """Tell whether a translator goes through a pivot language."""
        return translator in self._chains.values()

    @property
    def languages(self) -> list[str]:
        return sorted({code for pair in self.pairs for code in pair})

    def has_language(self, code: str) -> bool:
        return any(is_same_language(code, served) for served in self.languages)

    def sources_for(self, target: str) -> list[str]:
        """Return the languages that can be translated into a target."""
        return [source for source, served in self.pairs if is_same_language(target, served)]

    def _find(self, source: str, target: str) -> Translator | None:
        """Return the translator whose languages best match these codes, or None if none does."""
        asked = normalize_tag(source), normalize_tag(target)
        for table in (self._by_pair, self._chains):
            fitting = {pair: sum(found) for pair in table if (found := _distances(asked, pair))}
            nearest = [pair for pair, distance in fitting.items() if distance == min(fitting.values())]
            if len(nearest) > 1:
                choices = " and ".join(" to ".join(pair) for pair in nearest)
                raise InputError(f"{source!r} to {target!r} fits {choices}; name one pair")
            if nearest:
                return table[nearest[0]]
        return None


def _distances(asked: tuple[str, str], served: tuple[str, str]) -> list[int]:
    """Return the `_distance` of two pairs' sources and of their targets, or nothing unless both match."""
    found = [distance for distance in map(_distance, asked, served) if distance is not None]
    return found if len(found) == len(asked) else []


def is_same_language(first: str, second: str) -> bool:
    """Tell whether two codes match: `pt` and `pt-BR` do, but `zh-Hant` and `zh-Hans` do not."""
    return _distance(normalize_tag(first), normalize_tag(second)) is not None


def _distance(asked: str, served: str) -> int | None:
    """Rate how well two normalised codes match: 0 for the same, 1 if one is the other's bare language, else None."""
    if asked == served:
        return 0
    return 1 if asked == primary_language(served) or primary_language(asked) == served else None
