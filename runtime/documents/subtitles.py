"""Finds the cues of SRT, WebVTT and ASS subtitles.

pysubs2 converts every format to its own model and writes it anew, which would lose settings, comments and spacing.
"""

import html
import re
from collections.abc import Iterator
from itertools import groupby

from edgenmt.runtime.documents.cues import CueSyntax, cue_edits
from edgenmt.runtime.documents.excerpt import BREAK, CLOSE, LINE_END, OPEN, TAG, Excerpt, MalformedError, line_end_of
from edgenmt.runtime.documents.passage import Edit, Languages

_LINE = re.compile(rf"\ufeff?([^\r\n]*)(?:{LINE_END.pattern}|\Z)")  # joined files keep their byte order marks
_SRT_TIME = r"\d{1,3}:[0-5]?\d:[0-5]?\d(?:[,.:]\d{1,3})?"
_SRT_TIMING = re.compile(rf"\s*{_SRT_TIME}\s*-->\s*{_SRT_TIME}(?:\s|$)")
_VTT_TIME = r"(?:\d{1,9}:)?[0-5]\d:[0-5]\d\.\d{3}"
_VTT_TIMING = re.compile(rf"\s*{_VTT_TIME}\s*-->\s*{_VTT_TIME}(?:\s|$)")
_LIKE_TIMING = re.compile(r"\s*\d+:\d+[\d:,.]*\s*[-–—=>→]+\s*\d+:\d+:\d")
_VTT_OTHER_BLOCK = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
_ASS_TIME = re.compile(r"\s*-?\d+:\d\d?:\d\d?[.:]\d+\s*")
_ASS_FIELDS = ["layer", "start", "end", "style", "name", "marginl", "marginr", "marginv", "effect", "text"]
_ASS_STYLE = re.compile(r"\{\\[bius]([01])\}")


def _decode_tag(match: re.Match[str]) -> str:
    """Decode a tag or an entity of SRT or WebVTT."""
    if match[0].startswith("&"):
        return LINE_END.sub(" ", html.unescape(match[0])) or TAG
    if match[0].startswith("</"):
        return CLOSE
    return OPEN if re.match(r"<(?!v\b)[A-Za-z]", match[0]) else TAG  # a voice need not be closed


def _decode_override(match: re.Match[str]) -> str:
    """Decode an escape of ASS, a block of override tags, or a drawing."""
    if style := _ASS_STYLE.fullmatch(match[0]):
        return OPEN if style[1] == "1" else CLOSE
    return BREAK if match["drawing"] else {"\\h": "\xa0", "\\n": " "}.get(match[0], TAG)


# SRT and ASS have no escapes, so text that a player would read as markup gets look-alike characters.
def _escape_srt(text: str) -> str:
    return re.sub(r"<(?=[/A-Za-z]|\Z)", "‹", text).replace("-->", "→").replace("{\\", "{＼")


def _escape_ass(text: str) -> str:
    return re.sub(r"\\(?=[Nnh]|\Z)", "＼", text).replace("{", "｛").replace("}", "｝")


def _escape_vtt(text: str) -> str:
    return html.escape(text, quote=False).replace("\xa0", "&nbsp;")


_SRT = CueSyntax(re.compile(r"</?[A-Za-z][^<>\r\n]*>|\{[^{}\r\n]*\}"), _decode_tag, _escape_srt, LINE_END, 2)
_VTT = CueSyntax(re.compile(r"</?[A-Za-z\d][^<>]*>|&#?\w{1,31};"), _decode_tag, _escape_vtt, LINE_END, 2)
_ASS = CueSyntax(
    # A drawing runs from {\p1} to {\p0}, or to the end.
    re.compile(r"(?P<drawing>\{(?=[^{}]*\})[^{}]*?\\p[1-9].*?(?:\\p0[^{}]*\}|\Z))|\{[^{}]*\}|[{}]|\\[hn]"),
    _decode_override,
    _escape_ass,
    re.compile(r"\\N"),
    1,
)


def find_srt_edits(document: Excerpt, languages: Languages) -> Iterator[Edit]:
    """Yield the edits of an SRT file. As in players, a cue's number and the blank line after it are optional."""
    line_end = line_end_of(document.text)
    has_cue = False
    for block in _blocks(document):
        timings = _find_timings(document, block, _SRT_TIMING, "00:01:02,500 --> 00:01:04,000")
        heads = [index - (index > 0 and block[index - 1][1].strip().isdecimal()) for index in timings]
        # Text before a block's first timing goes on from the cue before, unless it is a cue that has lost its timing.
        loose = block[: heads[0]] if heads else block
        if loose and (not has_cue or loose[0][1].strip().isdecimal()):
            raise MalformedError.at(document.text, loose[0].start(), "starts a cue that has no timing; add one")
        has_cue = True
        for start, end in zip([-1, *timings], [*heads, len(block)], strict=True):
            if lines := block[start + 1 : end]:
                yield from cue_edits(document.slice(lines[0].start(1), lines[-1].end(1)), _SRT, line_end)


def find_vtt_edits(document: Excerpt, languages: Languages) -> Iterator[Edit]:
    """Yield the edits of a WebVTT file. Its header, notes, styles, regions and cues' identifiers get none."""
    if not re.match(r"\ufeff?\s*WEBVTT(?:\s|$)", document.text):
        raise MalformedError.at(document.text, 0, "is not WEBVTT, as the first line of WebVTT must be; add that line")
    line_end = line_end_of(document.text)
    in_cue = False
    previous_end = 0
    for number, block in enumerate(_blocks(document)):
        # A line of spaces does not end a cue, and automatic captions have them.
        goes_on = in_cue and all(LINE_END.split(document.text[previous_end : block[0].start()])[:-1])
        previous_end = block[-1].end()
        if _VTT_OTHER_BLOCK.match(block[0][1]) and not any(_VTT_TIMING.match(line[1]) for line in block[:2]):
            in_cue = False
            continue
        timings = _find_timings(document, block, _VTT_TIMING, "00:01:02.500 --> 00:01:04.000")
        has_head = bool(timings) and timings[0] <= 1
        if number and not has_head and not goes_on:
            raise MalformedError.at(document.text, block[0].start(), "starts a cue that has no timing; add one")
        starts = [-1, *timings] if goes_on and not has_head else timings
        in_cue = bool(starts)
        for start, end in zip(starts, [*starts[1:], len(block)], strict=False):
            if lines := block[start + 1 : end]:
                yield from cue_edits(document.slice(lines[0].start(1), lines[-1].end(1)), _VTT, line_end)


def find_ass_edits(document: Excerpt, languages: Languages) -> Iterator[Edit]:
    """Yield the edits of an ASS or SSA file, which are in the last field of its `Dialogue:` lines."""
    section = None
    names = _ASS_FIELDS
    for line in (line for block in _blocks(document) for line in block):
        kind, _, rest = line[1].strip().lower().partition(":")
        if kind.startswith("[") and kind.endswith("]"):
            section = kind
        elif section is None and not kind.startswith(";"):
            raise MalformedError.at(document.text, line.start(), "is not [Script Info], with which ASS starts; add it")
        elif kind == "format" and section == "[events]":
            names = [name.strip() for name in rest.split(",")]
            if names[-1] != "text":
                raise MalformedError.at(document.text, line.start(), "does not end with the field Text; put it last")
        elif kind == "dialogue":
            values = line[1].partition(":")[2].split(",", len(names) - 1)
            times = [value for name, value in zip(names, values, strict=False) if name in ("start", "end")]
            if len(values) < len(names) or not all(map(_ASS_TIME.fullmatch, times)):
                fault = f"does not have the {len(names)} fields of the Format line, with times like 0:01:02.50; mend it"
                raise MalformedError.at(document.text, line.start(), fault)
            yield from cue_edits(document.slice(line.end(1) - len(values[-1]), line.end(1)), _ASS, "\\N")


def _blocks(document: Excerpt) -> Iterator[list[re.Match[str]]]:
    """Yield each run of lines that are not blank."""
    lines = document.deadline.watch(_LINE.finditer(document.text))
    return (
        list(block) for is_filled, block in groupby(lines, lambda line: bool(line[1].strip(" \t\x1a"))) if is_filled
    )


def _find_timings(document: Excerpt, block: list[re.Match[str]], timing: re.Pattern[str], example: str) -> list[int]:
    """Return the indexes of a block's timing lines, and refuse one that is damaged."""
    found = []
    for index, line in enumerate(document.deadline.watch(block)):
        if timing.match(line[1]):
            found.append(index)
        elif _LIKE_TIMING.match(line[1]) or ("-->" in line[1] and re.search(r"\d:\d", line[1])):
            raise MalformedError.at(document.text, line.start(), f"has a damaged timing; write it like {example}")
    return found
