"""Reads pairs from gettext's PO files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from edgenmt.runtime.documents.excerpt import Excerpt, LineCounter
from edgenmt.runtime.documents.po import CREDITS, PluralRule, header_field, read_entries
from edgenmt.runtime.io.columns import ReadOptions
from edgenmt.toolkit.data.corpus import RawPair
from edgenmt.toolkit.data.readers.catalogue import NEEDS_REVIEW, in_direction, message_pairs


class GettextMessage(NamedTuple):
    """A message of a PO or an MO file, with its translations."""

    line: int  # in MO, its number
    sources: Sequence[str]  # the singular, and any plural
    targets: Sequence[str]  # one for each plural form
    is_fuzzy: bool = False


def read_po(document: Excerpt, path: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield the pairs of a catalogue. Those of fuzzy entries are marked to be left out."""
    lines = LineCounter(document.text)
    header = ""
    messages = []
    for entry in read_entries(document):
        targets = [target.value.text for target in entry.targets]
        if entry.is_header:
            header = header or targets[0]
        else:
            line = lines.line_of(entry.fields["msgid"].start)
            messages.append(
                GettextMessage(line, [source.text for source in entry.sources], targets, "fuzzy" in entry.flags)
            )
    return gettext_pairs(messages, header, path, options)


def gettext_pairs(
    messages: Iterable[GettextMessage], header: str, path: Path, options: ReadOptions
) -> Iterator[RawPair]:
    """Yield a pair for each message, and two for one with a plural."""
    rule = PluralRule.parse(header_field(header, "Plural-Forms"))
    pairs = []
    for line, sources, targets, is_fuzzy in messages:
        forms = [0] if len(sources) == 1 else [rule.of_one, rule.of_many] if rule else [0, -1]
        by_form = dict(zip(forms, sources, strict=True))  # a language's only form goes with the plural
        for form, source in by_form.items() if sources[0] not in CREDITS else ():
            pairs.append(RawPair(line, source, targets[form] if form < len(targets) else "", NEEDS_REVIEW * is_fuzzy))
    declared = header_field(header, "X-Source-Language"), header_field(header, "Language")
    return message_pairs(in_direction(pairs, declared, path, options))
