"""Target text that the caller gives, as a prefix to go on from or a translation to score, masked like its source."""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from edgenmt.runtime.text.normalize import normalize
from edgenmt.runtime.text.protect.mask import find_copies
from edgenmt.runtime.text.protect.restore import Attention, restore
from edgenmt.runtime.text.protect.spans import LINE_END, Masking
from edgenmt.runtime.text.reserved import EOS, PLACEHOLDERS, RESERVED_TOKENS
from edgenmt.runtime.text.tokenizer import Sentence, Vocabulary
from edgenmt.runtime.text.truecase import Truecaser
from edgenmt.runtime.text.words import is_spaced_letter

_TYPED_PLACEHOLDERS = dict.fromkeys(map(ord, PLACEHOLDERS))
_GAP_PART = re.compile(r"<[^<>]*>|\S")
_REST_OF_WORD = re.compile(r"[\w'’-]*")


class Prefix(NamedTuple):
    """The given start of one sentence's translation. If it ends in a space, its last word is complete."""

    typed: str
    sentence: Sentence  # its tokens, which end in EOS if it is the whole translation
    remaining: Masking  # the source's spans that it does not have yet
    renumbered: dict[int, str]  # for `str.translate`: each remaining placeholder's token in that masking

    def is_extended_by(self, continuation: str) -> bool:
        """Tell whether the model's continuation adds to a word that the caller has marked as complete."""
        return _extends(self.typed, continuation)

    def continued(
        self, surfaces: Sequence[str], attention: Attention, truecaser: Truecaser, escape: Callable[[str], str]
    ) -> tuple[str, int]:
        """Append the tokens that the model wrote next, with the remaining spans restored, as `restore` does."""
        surfaces = [surface.translate(self.renumbered) for surface in surfaces]
        if self.is_extended_by(text := "".join(surfaces)):
            surplus = len(_REST_OF_WORD.findall(text)[0])
            for position, surface in enumerate(surfaces):
                surfaces[position], surplus = surface[surplus:], max(0, surplus - len(surface))
        text, missed = restore(surfaces, attention, self.remaining, truecaser, escape)
        is_spaced = "".join(surfaces)[:1].isspace()
        if not text:
            text = " ".join(span.text for span in self.remaining.placeholders)
            missed, is_spaced = len(self.remaining.placeholders), bool(text)
            text += "".join(" " * (mark.space_before and not mark.is_tag) + mark.text for mark in self.remaining.marks)
        if is_spaced_letter(self.typed.rstrip()[-1]):
            is_spaced |= text.startswith(tuple(span.text for span in self.remaining.placeholders))
        if not is_spaced:
            return self.typed.rstrip() + text, missed
        return self.typed + " " * (not self.typed[-1].isspace()) + text, missed


def mask_target(
    typed: str, masking: Masking, vocabulary: Vocabulary, truecaser: Truecaser, *, is_html: bool, is_whole: bool
) -> Prefix:
    """Tokenise a translation or its start, with the source's placeholders in place of the spans that it copies."""
    spans = [placeholder.text for placeholder in masking.placeholders] + [mark.text for mark in masking.marks]
    if not is_whole:
        typed = _with_last_span_completed(typed, spans, vocabulary)
    for index, placeholder in enumerate(masking.placeholders):
        if placeholder.takes_capital and typed.startswith(capitalized := spans[index][0].upper() + spans[index][1:]):
            spans[index] = capitalized
    starts = find_copies(typed, spans)
    text, position = "", 0
    for start, index in sorted((start, index) for index, start in enumerate(starts) if start is not None):
        token = PLACEHOLDERS[index] if index < len(masking.placeholders) else ""
        text += typed[position:start].translate(_TYPED_PLACEHOLDERS) + token
        position = start + len(spans[index])
    text += typed[position:].translate(_TYPED_PLACEHOLDERS)
    text = normalize(html.unescape(text) if is_html else text)
    if masking.in_capitals:
        text = truecaser.truecase(text, in_capitals=True)
    elif masking.starts_in_lowercase:
        text = text[:1].upper() + text[1:]
    ids, tokens = vocabulary.encode(text)
    sentence = Sentence([*ids, EOS], [*tokens, RESERVED_TOKENS[EOS]]) if is_whole else Sentence(ids, tokens)
    return Prefix(typed, sentence, *_without_spans(masking, [start is not None for start in starts]))


def _with_last_span_completed(typed: str, spans: Sequence[str], vocabulary: Vocabulary) -> str:
    """Complete a prefix that stops inside a span, such as a number or a name, which the model writes at once."""
    last = typed.rpartition(" ")[2]
    # The "I" of "I am" is no start of "Itziar".
    is_fragment = any(map(str.isalnum, last)) and (not last.isalpha() or len(vocabulary.encode(last.title()).ids) > 1)
    for span, start in zip(spans, find_copies(typed, spans), strict=True):
        for space in reversed(list(re.finditer(" ", span))) if start is None else ():
            if f" {typed.rstrip()}".endswith(f" {span[: space.start()]}"):
                return typed.rstrip() + span[space.start() :]
        if start is None and is_fragment and span.startswith(last) and last not in spans:
            return typed + span[len(last) :]
    return typed


def _without_spans(masking: Masking, is_used: Sequence[bool]) -> tuple[Masking, dict[int, str]]:
    """Drop from a masking the placeholders and then the marks that are used, and renumber the rest."""
    count = len(masking.placeholders)
    placeholders = [index for index in range(count) if not is_used[index]]
    marks = {old: new for new, old in enumerate(i for i in range(len(masking.marks)) if not is_used[count + i])}
    remaining = replace(
        masking,
        placeholders=[masking.placeholders[index]._replace(takes_capital=False) for index in placeholders],
        marks=[
            mark._replace(partner=None if mark.partner is None else marks.get(mark.partner))
            for mark in map(masking.marks.__getitem__, marks)
        ],
        starts_in_lowercase=False,
    )
    renumbered = dict.fromkeys(_TYPED_PLACEHOLDERS, "")
    return remaining, renumbered | {ord(PLACEHOLDERS[old]): PLACEHOLDERS[new] for new, old in enumerate(placeholders)}


class Share(NamedTuple):
    """The part of a text's prefix that belongs to one of its segments."""

    text: str
    is_whole: bool  # the prefix goes on past it


def share_prefix(
    prefix: str, gaps: Sequence[str], translations: Sequence[str], sentence_end: Callable[[str], int]
) -> Iterator[Share]:
    """Divide a prefix among a text's first segments, going by their unforced translations and what lies between them.

    `gaps` is the copied text before each segment and after the last. A prefix may leave any of that out.
    """
    for index, translation in enumerate(translations):
        prefix = _after_gap(prefix, gaps[index])
        if not prefix:
            return
        gap, is_last = gaps[index + 1], index + 1 == len(translations)
        end = len(prefix) if starts_with(translation, prefix) else _segment_end(prefix, translation, gap, sentence_end)
        if not prefix[end:].strip() or not prefix[:end].strip() or (is_last and _after_gap(prefix[end:], gap)):
            yield Share(prefix, is_whole=False)
            return
        yield Share(prefix[:end].rstrip(), is_whole=True)
        prefix = prefix[end:]


def starts_with(translation: str, prefix: str) -> bool:
    """Tell whether a translation starts with a prefix. A final space in that stands for any end of a word."""
    return translation.startswith(stem := prefix.rstrip()) and not _extends(prefix, translation[len(stem) :])


def after_prefix(prefix: str, copied: str) -> str:
    """Put a prefix before text that is copied and not translated, unless one of them holds the other."""
    if starts_with(copied, prefix):
        return copied
    return prefix if copied.strip() in prefix else f"{prefix.rstrip()} {copied}"


def _extends(prefix: str, continuation: str) -> bool:
    ends_word = prefix[-1:].isspace() and is_spaced_letter(prefix.rstrip()[-1:] or " ")
    return ends_word and (is_spaced_letter(continuation[:1] or " ") or continuation[:1] in ("'", "’", "-"))


def _after_gap(prefix: str, gap: str) -> str:
    """Remove from the start of a prefix as much of a gap as it has, whatever its spacing."""
    for part in _GAP_PART.findall(gap):
        prefix = prefix.lstrip()
        prefix = "" if part.startswith(prefix) else prefix.removeprefix(part)
    return prefix.lstrip()


def _segment_end(prefix: str, translation: str, gap: str, sentence_end: Callable[[str], int]) -> int:
    """Return where the first segment's share of a prefix ends: at the sign of the next gap, or after a sentence."""
    is_repeated = prefix.startswith(translation)
    if sign := _GAP_PART.search(gap) or LINE_END.search(gap):
        found = prefix.find(sign[0], len(translation) * is_repeated)
        if found >= 0:
            return found
        if gap.strip():  # a mere line end may be a space in the prefix
            return len(prefix)
    return len(translation) if is_repeated and not translation[-1:].isalnum() else sentence_end(prefix)
