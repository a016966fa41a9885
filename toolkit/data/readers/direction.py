"""Tells which way round two unnamed columns are."""

from collections.abc import Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from edgenmt.runtime.languages import primary

_SAMPLE_CHARACTERS = 20_000
# Less text than this is too little to overrule the order of the columns.
_LEAST_CHARACTERS = 100


def is_reversed(first: Sequence[str], second: Sequence[str], source: str | None, target: str | None) -> bool:
    """True only if `first` reads as the target language and `second` as the source language."""
    texts = [" ".join(column)[:_SAMPLE_CHARACTERS] for column in (first, second)]
    if not source or not target or min(map(len, texts)) < _LEAST_CHARACTERS:
        return False
    identifier, languages = LanguageIdentifier.from_model_file(MODEL_FILE), [primary(target), primary(source)]
    if len(set(languages) & set(identifier.labels)) < 2:
        return False
    identifier.set_languages(languages)
    return [identifier.classify(text)[0] for text in texts] == languages
