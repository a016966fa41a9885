"""Translates documents: sends the passages of all of them through the pipeline together, and applies the edits."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module

from edgenmt.runtime.documents.excerpt import CODE, Excerpt, MalformedError
from edgenmt.runtime.documents.formats import FORMATS
from edgenmt.runtime.documents.html import clean_html
from edgenmt.runtime.documents.passage import Edit, Languages, Passage, apply_edits
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import ON_PROGRESS, Deadline, DecodingOptions, TextFormat
from edgenmt.runtime.results import Translation

TranslateTexts = Callable[[Sequence[str], DecodingOptions, Deadline], list[Translation]]

_TEXTS_AT_ONCE = 1024  # enough to fill batches with sentences of like length
_SENTENCE_NUMBER = re.compile(r"(?<=\bsentence )\d+")


def translate_documents(
    translate: TranslateTexts,
    documents: Sequence[str],
    languages: Languages,
    options: DecodingOptions,
    deadline: Deadline,
    first_number: int = 1,
) -> list[Translation]:
    """Return one translation for each document. All are read first, so a malformed one wastes no work."""
    edits: list[list[Edit]] = []
    for number, document in enumerate(documents, first_number):
        try:
            edits.append(_find_edits(document, options.format, languages, deadline))
        except MalformedError as error:
            is_alone = len(documents) == first_number == 1
            raise InputError(str(error) if is_alone else f"text {number}, {error}") from None
    passages = [passage for listed in edits for edit in listed for passage in edit.passages]
    _translate_passages(translate, passages, options, deadline)
    return [_join(document, listed, deadline) for document, listed in zip(documents, edits, strict=True)]


def document_prose(document: str, text_format: TextFormat, deadline: Deadline) -> str:
    """Return the text of a document that would be translated, without its markup, for detecting its language."""
    if text_format == "text":
        return document
    if text_format == "html":
        return clean_html(document, deadline).text
    edits = _find_edits(document, text_format, Languages("und", "und"), deadline)
    return "\n".join(CODE.sub(" ", passage.source.text) for edit in edits for passage in edit.passages)


def _find_edits(document: str, text_format: TextFormat, languages: Languages, deadline: Deadline) -> list[Edit]:
    module, _, function = FORMATS[text_format].reader.partition(".")
    find = getattr(import_module(f"{__package__}.{module}"), function)
    return list(deadline.watch(find(Excerpt.of(document, deadline), languages)))


def _translate_passages(
    translate: TranslateTexts, passages: Sequence[Passage], options: DecodingOptions, deadline: Deadline
) -> None:
    """Give each passage its translation. Passages with the same text share one."""
    by_format = defaultdict[TextFormat, dict[str, list[Passage]]](dict)
    for passage in deadline.watch(passages):
        by_format[passage.format].setdefault(passage.text, []).append(passage)
    report = ON_PROGRESS.get()
    done = 0
    for text_format, alike in by_format.items():
        texts = list(alike)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            chunk = texts[start : start + _TEXTS_AT_ONCE]
            for text, result in zip(
                chunk, translate(chunk, replace(options, format=text_format), deadline), strict=True
            ):
                for passage in deadline.watch(alike[text]):
                    passage.accept(result)
                    done += 1
            if report:
                report(done / len(passages))


def _join(document: str, edits: Sequence[Edit], deadline: Deadline) -> Translation:
    """Write a document's translation, and gather the segments and warnings of its passages in the document's order."""
    text = apply_edits(document, 0, len(document), deadline.watch(edits))
    passages = [passage for edit in edits for passage in edit.passages]
    places = sorted(
        (segment.start, owner, index)
        for owner, passage in enumerate(deadline.watch(passages))
        for index, segment in enumerate(passage.segments)
    )
    segments = [passages[owner].segments[index] for _, owner, index in places]
    ranks = {(owner, index): rank for rank, (_, owner, index) in enumerate(places)}
    warnings = []
    for owner, passage in enumerate(deadline.watch(passages)):
        for warning in passage.warnings if segments else ():
            rank = ranks.get((owner, warning.segment), 0)  # one about the whole document may have no sentence
            warnings.append(
                replace(warning, segment=rank, message=_SENTENCE_NUMBER.sub(str(rank + 1), warning.message))
            )
    warnings.sort(key=lambda warning: warning.segment)
    confidence = min((segment.confidence for segment in segments), default=1.0)
    return Translation(text=text, segments=segments, warnings=warnings, confidence=confidence)
