"""Tells when a sentence was too much for the model, and whether its parts fared better."""

from collections.abc import Sequence

from edgenmt.runtime.assembly import Draft
from edgenmt.runtime.search.state import Path
from edgenmt.runtime.text.segment import Piece
from edgenmt.runtime.text.vocabularies import Vocabulary
from edgenmt.runtime.text.words import UNSPACED

# Chosen on the TED and Multi30k dev sets.
_DOUBTFUL = 0.7  # confidence
_LONG = 16  # tokens
_SKIPPED_WORDS = 3
_CROWD = 4  # placeholders, of which a model soon loses count


def is_worth_dividing(piece: Piece, draft: Draft, path: Path, vocabulary: Vocabulary) -> bool:
    if draft.missed and piece.layout and len(piece.layout.kept) >= _CROWD:
        return True
    if draft.segment.confidence >= _DOUBTFUL or path.truncated:
        return False
    if piece.pauses:
        return True
    return len(piece.sentence.ids) >= _LONG and _most_skipped(piece, path, vocabulary) >= _SKIPPED_WORDS


def are_better(parts: Sequence[Draft], whole: Draft) -> bool:
    if (lost := sum(len(part.missed) for part in parts)) != len(whole.missed):
        return lost < len(whole.missed)
    sizes = [len(part.segment.source_tokens) for part in parts]
    total = sum(part.segment.confidence * size for part, size in zip(parts, sizes, strict=True))
    return total > whole.segment.confidence * sum(sizes)


def _most_skipped(piece: Piece, path: Path, vocabulary: Vocabulary) -> int:
    """The longest run of source words that no target token attended to most."""
    attended, seen = set(map(path.attended, range(len(path.ids)))), list[bool]()
    for position, surface in enumerate(vocabulary.surfaces(piece.sentence.tokens)):
        if not seen or surface.startswith(" ") or UNSPACED.match(surface):
            seen.append(False)
        seen[-1] |= position in attended
    return max(map(len, bytes(seen).split(b"\1")))
