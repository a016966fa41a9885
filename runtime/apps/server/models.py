"""Finds the server's translator for a request's source and target languages."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.languages import language_name, normalize_tag, primary_language
from edgenmt.runtime.translator import Translator

_LONGEST_CODE = 35


class Models:
    """The server's translators, by language pair."""

    def __init__(self, translators: Mapping[Path, Translator]) -> None:
        self._by_pair: dict[tuple[str, str], Translator] = {}
        folders: dict[tuple[str, str], Path] = {}
        for folder, translator in translators.items():
            pair = normalize_tag(translator.source_language), normalize_tag(translator.target_language)
            if folders.setdefault(pair, folder) != folder:
                raise InputError(
                    f"{folders[pair]} and {folder} both translate {' to '.join(pair)}; serve one, or use two ports"
                )
            self._by_pair[pair] = translator
        self._pairs = [(model.source_language, model.target_language) for model in translators.values()]
        self._find = lru_cache(maxsize=64)(self._search)

    def __str__(self) -> str:
        return ", ".join(f"{source} to {target}" for source, target in self._pairs)

    def find(self, source: str, target: str) -> Translator:
        """Return the translator whose languages best match these codes. `source` may be "auto"."""
        if max(len(source), len(target)) > _LONGEST_CODE:
            raise InputError(f"source and target are language codes; this server has {self}")
        return self._find(source, target)

    def languages(self) -> list[dict[str, object]]:
        """Return the reply to `/languages`: each language's code, name and available targets."""
        codes = sorted({code for pair in self._pairs for code in pair})
        return [
            {
                "code": code,
                "name": language_name(code),
                "targets": sorted(to for source, to in self._pairs if source == code),
            }
            for code in codes
        ]

    def _search(self, source: str, target: str) -> Translator:
        asked = normalize_tag(source), normalize_tag(target)
        distances = {pair: list(map(_distance, asked, pair)) for pair in self._by_pair}
        fitting = {pair: sum(filter(None, found)) for pair, found in distances.items() if None not in found}
        nearest = [pair for pair, distance in fitting.items() if distance == min(fitting.values())]
        if not nearest or asked[1] == "auto":
            raise InputError(f"no model translates {source!r} to {target!r}; this server has {self}")
        if len(nearest) > 1:
            choices = " and ".join(" to ".join(pair) for pair in nearest)
            raise InputError(f"{source!r} to {target!r} fits {choices}, and languages are not detected; name one pair")
        return self._by_pair[nearest[0]]


def _distance(asked: str, served: str) -> int | None:
    """Rate how well a requested language code matches a served one: 0 for the same, 1 for near, None for no match.

    `pt` and `pt-BR` are near, but `zh-Hant` and `zh-Hans` do not match.
    """
    if asked in ("auto", served):
        return 0
    return 1 if asked == primary_language(served) or primary_language(asked) == served else None
