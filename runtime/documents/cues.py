"""The text of one subtitle cue: its speakers' turns, its tags, and wrapping its lines again."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from edgenmt.runtime.documents.excerpt import BREAK, CODE, Excerpt
from edgenmt.runtime.documents.passage import Edit, Passage

_LINE_WIDTH = 42  # characters, the usual limit of subtitling guides; an East Asian one counts twice
# These match in a line's decoded text.
_LINE_START = rf"(?:{CODE.pattern}|\s){{0,50}}"
_SPEAKER_MARK = re.compile(rf"{_LINE_START}([-‐–—](?!\d)|>>|[♪♫])")  # not a minus sign
_MARK_IN_DIALOGUE = re.compile(rf"{_LINE_START}([-‐–—]|>>|[♪♫])")  # where another line has a speaker's mark
_SPEAKER_NAME = re.compile(r"([^\W\d_][\w .'-]{1,30}):\s")
_SOUND = re.compile(r"\[[^\]]*\]|\([^)]*\)|")  # or a blank line
_VOICE = re.compile(r"\s*<v[ .]")
_REOPENED_STYLE = re.compile(r"</([ibu])> {0,9}[\r\n]{1,3} {0,9}<\1>")  # as when each line has its own italics
_NEVER_FIRST = "，。、．！？：；）」』】》ー々…"
_NEVER_LAST = "（「『【《"


class CueSyntax(NamedTuple):
    """How one subtitle format writes a cue's text."""

    markup: re.Pattern[str]  # tags and escapes
    decode: Callable[[re.Match[str]], str]  # a piece of markup, as an inline code or a character
    escape: Callable[[str], str]
    line_end: re.Pattern[str]
    fewest_lines: int  # that a speaker alone in a cue may fill; 1 if the player wraps long lines itself


class _Word(NamedTuple):
    typed: str
    width: int
    is_spaced: bool  # a space precedes it


def cue_edits(cue: Excerpt, syntax: CueSyntax, line_end: str) -> Iterator[Edit]:
    """Yield an edit for each speaker's turn of a cue. The lines of one turn are translated together."""
    is_dialogue = any(_SPEAKER_MARK.match(_shown(line, syntax)) for line in syntax.line_end.split(cue.text))
    speaker_mark = _MARK_IN_DIALOGUE if is_dialogue else _SPEAKER_MARK
    turns = _turns(cue, syntax, speaker_mark)
    for lines in turns:
        typed = cue.slice(lines[0][0], lines[-1][1]).substitute(_REOPENED_STYLE, lambda _: " ")
        source = typed.substitute(syntax.markup, syntax.decode).substitute(syntax.line_end, lambda _: " ")
        if mark := speaker_mark.match(source.text):
            source = source.edit([(*mark.span(1), BREAK)])
        passage = Passage(source, syntax.escape)
        most_lines = max(len(lines), syntax.fewest_lines if len(turns) == 1 else 1)
        width = max(_LINE_WIDTH, *(_width(cue.text[start:end], syntax) for start, end in lines))
        yield passage.as_edit(partial(_write, passage, syntax, width, most_lines, line_end))


def _turns(cue: Excerpt, syntax: CueSyntax, speaker_mark: re.Pattern[str]) -> list[list[tuple[int, int]]]:
    """Group a cue's lines, as offsets. A dash, a speaker's name or a described sound starts a new group."""
    blanked = syntax.markup.sub(lambda match: "\0" * len(match[0]), cue.text)  # a tag may hold a line end
    edges = [0, *(edge for match in syntax.line_end.finditer(blanked) for edge in match.span()), len(blanked)]
    turns: list[list[tuple[int, int]]] = []
    follows_sound = True
    for start, end in cue.deadline.watch(zip(edges[::2], edges[1::2], strict=True)):
        shown = _shown(cue.text[start:end], syntax).strip()
        name = _SPEAKER_NAME.match(shown)
        has_speaker = speaker_mark.match(shown) or _VOICE.match(cue.text, start, end) or (name and name[1].isupper())
        is_sound = bool(_SOUND.fullmatch(shown))
        if has_speaker or is_sound or follows_sound:
            turns.append([])
        turns[-1].append((start, end))
        follows_sound = is_sound
    return turns


def _shown(typed: str, syntax: CueSyntax) -> str:
    return CODE.sub("", syntax.markup.sub(syntax.decode, typed))


def _width(typed: str, syntax: CueSyntax) -> int:
    shown = _shown(typed, syntax)
    return len(shown) if shown.isascii() else sum(1 + _is_wide(c) for c in shown if unicodedata.category(c) != "Mn")


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


def _write(passage: Passage, syntax: CueSyntax, width: int, most_lines: int, line_end: str) -> str:
    """Write a turn's translation on the fewest lines that hold it, and make them as even as can be."""
    text = passage.write()
    if most_lines == 1 or all(_width(line, syntax) <= width for line in syntax.line_end.split(text)):
        return text  # with any line end that stood between two sentences
    words = list(passage.source.deadline.watch(_words(text, syntax)))
    count = min(most_lines, len(_fill(words, width)))
    widths = range(sum(word.width + 1 for word in words) + 1)
    narrowest = bisect_left(widths, True, key=lambda limit: len(_fill(words, limit)) <= count)
    return line_end.join(map("".join, _fill(words, narrowest)))


def _words(text: str, syntax: CueSyntax) -> Iterator[_Word]:
    """Divide a turn where a line may end: at spaces outside tags, and between Chinese or Japanese characters."""
    word: list[str] = []
    last = ""  # the word's last visible character
    is_spaced = follows_space = False
    for token in re.finditer(rf"(?P<space> |{syntax.line_end.pattern})|{syntax.markup.pattern}|.", text, re.DOTALL):
        if token["space"]:
            follows_space = True
            continue
        shown = _shown(token[0], syntax)[:1]
        is_unspaced = shown and last and _is_ideographic(last) and _is_ideographic(shown)
        if last and (follows_space or (is_unspaced and shown not in _NEVER_FIRST and last not in _NEVER_LAST)):
            yield _Word("".join(word), _width("".join(word), syntax), is_spaced)
            word, last, is_spaced = [], "", follows_space
        elif follows_space and word:
            word.append(" ")
        word.append(token[0])
        last = shown or last
        follows_space = False
    yield _Word("".join(word), _width("".join(word), syntax), is_spaced)


def _is_ideographic(character: str) -> bool:
    return _is_wide(character) and not "\uac00" <= character <= "\ud7af"  # Korean has spaces


def _fill(words: Sequence[_Word], width: int) -> list[list[str]]:
    """Put as many words on each line as its width allows. A word of tags alone never starts a line."""
    lines: list[list[str]] = []
    used = 0
    for word in words:
        used += word.is_spaced + word.width
        if lines and (used <= width or not word.width):
            lines[-1].append(" " * word.is_spaced + word.typed)
        else:
            lines.append([word.typed])
            used = word.width
    return lines
