"""Pairs tags and brackets, and tells those that end a sentence or stand for a word."""

import re
from collections import Counter
from collections.abc import Sequence

from edgenmt.runtime.text.protect.spans import LINE_END, Span

OPENING_BRACKETS = {")": "(", "]": "[", "）": "（", "」": "「", "』": "『", "》": "《", "】": "【"}  # by closing one
_EMPHASIS = ("*", "**", "***", "_", "__", "~~")
_NAME = re.compile(r"[<\[](/?)([\w:.-]*)")
BLOCK_ELEMENTS = re.compile(
    "address|article|aside|blockquote|body|br|button|caption|d[dlt]|details|div|fieldset|figcaption|figure|footer|form"
    "|h[1-6r]|head|header|html|label|legend|li|main|nav|[ou]l|option|p|pre|section|summary|table|t[dhr]|tbody|tfoot"
    "|thead|title"
)
_INLINE = re.compile("[abiqsu]|abbr|code|del|em|font|ins|kbd|mark|small|span|strong|su[bp]|unk|pad")


def pair_up(text: str, spans: Sequence[Span]) -> None:
    """Tags pair by their own nesting, and then brackets wherever they do not cross a pair of tags."""
    for wanted in ("tag", "mark"):
        stack: list[tuple[str, Span]] = []
        open_names = Counter[str]()
        for span in spans:
            if span.kind != wanted and not (span.partner and span.kind == "tag"):
                continue
            name, opens = _role(text, span)
            if opens:
                stack.append((name, span))
                open_names[name] += 1
            elif open_names[name] and (span.kind == "tag" or stack[-1][0] == name):
                while (top := stack.pop())[0] != name:
                    open_names[top[0]] -= 1
                open_names[name] -= 1
                top[1].partner, span.partner = span, top[1]
    for span in spans:
        if span.kind == "tag":
            _settle(text, span)


def _role(text: str, span: Span) -> tuple[str, bool]:
    """Its name, and whether it opens."""
    typed = text[span.start : span.end]
    if span.kind == "tag" and (typed.startswith("](") or typed in ("[", "![")):
        return "link", typed[0] != "]"
    if span.kind == "tag":
        slash, name = _slash_and_name(typed)
        return ("", False) if typed.endswith("/>") or "</" in typed[1:] or not name else (f"<{name.lower()}", not slash)
    if typed in _EMPHASIS:
        return typed, not text[span.start - 1 : span.start].strip()
    return OPENING_BRACKETS.get(typed, typed), typed in OPENING_BRACKETS.values()


def _slash_and_name(tag: str) -> tuple[str, str]:
    return (found[1], found[2]) if (found := _NAME.match(tag)) else ("", "")


def _settle(text: str, tag: Span) -> None:
    typed = text[tag.start : tag.end]
    slash, name = _slash_and_name(typed)
    stands_apart = not (text[tag.start - 1 : tag.start].isalnum() or text[tag.end : tag.end + 1].isalnum())
    if BLOCK_ELEMENTS.fullmatch(name.lower()) or LINE_END.search(typed):
        tag.kind = "break"
    elif name and not slash and not tag.partner and stands_apart and not _INLINE.fullmatch(name.lower()):
        may_close_later = "=" in typed and not typed.endswith("/>") and name != "img"
        tag.kind = "tag" if may_close_later else "code"
