"""The server's side of its page: the files, and what the page needs in a reply beyond LibreTranslate's fields."""

from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

from edgenmt.runtime.apps.attention_maps import AttentionMaps
from edgenmt.runtime.results import Translation

PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_FILES = (
    ("/", "page.html", "text/html"),
    ("/page.css", "page.css", "text/css"),
    ("/page.js", "page.js", "text/javascript"),
    ("/page.result.js", "page.result.js", "text/javascript"),
)


class PageFile(NamedTuple):
    path: str
    content: bytes
    media_type: str


def page_files() -> list[PageFile]:
    folder = files("edgenmt.runtime.apps.server")
    return [PageFile(path, folder.joinpath(name).read_bytes(), media_type) for path, name, media_type in _FILES]


def page_fields(source: str, result: Translation) -> dict[str, object]:
    """Return the attention maps as SVG, and each sentence with its place, its confidence and its warnings."""
    maps = AttentionMaps()
    has_attention = all(segment.hypotheses[0].attention is not None for segment in result.segments)  # a chain has none
    if has_attention:
        maps.add(source, result)
    warnings: list[list[object]] = [[] for _ in result.segments]
    for warning in result.warnings:
        warnings[warning.segment].append(
            {"code": warning.code, "message": warning.message, "start": warning.start, "end": warning.end}
        )
    sentences = [
        {"source": [segment.start, segment.end], "target": target, "confidence": segment.confidence, "warnings": own}
        for segment, target, own in zip(result.segments, _target_offsets(source, result), warnings, strict=True)
    ]
    return {"attention": maps.as_svg() if has_attention else None, "sentences": sentences}


def _target_offsets(source: str, result: Translation) -> Iterator[tuple[int, int]]:
    """Yield where each sentence starts and ends in the translation."""
    source_position = target_position = 0
    for segment in result.segments:
        translated = segment.hypotheses[0].text or source[segment.start : segment.end]
        # What lies between two sentences is kept, and may gain a space.
        start = result.text.index(translated, target_position + segment.start - source_position)
        source_position, target_position = segment.end, start + len(translated)
        yield start, target_position
