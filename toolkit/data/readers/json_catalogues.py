"""Reads pairs from two JSON catalogues, by matching their keys."""

import re
from collections.abc import Iterator
from pathlib import Path

from edgenmt.runtime.documents.excerpt import WORD, Excerpt, LineCounter
from edgenmt.runtime.documents.json import read_entries
from edgenmt.toolkit.data.corpus import RawPair
from edgenmt.toolkit.data.readers.catalogue import message_pairs
from edgenmt.toolkit.errors import CorpusError

Keys = tuple[str | int, ...]
Messages = dict[Keys, tuple[int, str]]  # each message's line and text, by its keys

_BROKEN = re.compile(f"[\0{WORD}]")  # `read_entries` gives a code for half a surrogate pair
_UNMATCHED = "a key that only one of the catalogues has"


def read_messages(document: Excerpt) -> Messages:
    """Read one catalogue. Of two messages with one key the last counts, as it does in a program."""
    lines = LineCounter(document.text)
    return {path: (lines.line_of(value.document_offset(0)), value.text) for path, value in read_entries(document)}


def pair_catalogues(sources: Messages, targets: Messages, paths: tuple[Path, Path]) -> Iterator[RawPair]:
    """Yield a pair for each key, with its line in the source catalogue if it is there."""
    if sources.keys().isdisjoint(targets):
        sources, targets = _without_root(sources), _without_root(targets)
    if sources.keys().isdisjoint(targets):
        raise CorpusError(f"{paths[0]} and {paths[1]} share no key; give two languages of one catalogue")
    # Items of a list have no key but their place, which a list of another length shifts.
    source_lengths, target_lengths = _list_lengths(sources), _list_lengths(targets)
    uneven = {path for path, length in source_lengths.items() if target_lengths.get(path) != length}
    pairs = []
    for path, (line, source) in sources.items():
        if path not in targets:
            pairs.append(RawPair(line, source, "", _UNMATCHED))
        else:
            target = targets[path][1]
            problem = "a NUL or half a surrogate pair" if _BROKEN.search(source + target) else ""
            if any(path[:depth] in uneven for depth in range(len(path))):
                problem = "being in lists of two lengths"
            pairs.append(RawPair(line, source, target, problem))
    pairs += [RawPair(line, "", target, _UNMATCHED) for path, (line, target) in targets.items() if path not in sources]
    return message_pairs(pairs)


def _list_lengths(messages: Messages) -> dict[Keys, int]:
    """Return the length of each list of a catalogue, by the keys that lead to it."""
    return {path[:depth]: key + 1 for path in messages for depth, key in enumerate(path) if isinstance(key, int)}


def _without_root(messages: Messages) -> Messages:
    """Remove the one key that holds a whole catalogue, as its language's code does in Rails and Vue."""
    has_root = len({path[0] for path in messages}) == 1 and all(len(path) > 1 for path in messages)
    return {path[1:]: message for path, message in messages.items()} if has_root else messages
