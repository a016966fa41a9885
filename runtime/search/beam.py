"""Beam search over a batch of sentences. On a few numbers at a time, plain lists are quicker than NumPy."""

from bisect import insort
from collections.abc import Sequence

from edgenmt.runtime.backends.base import BatchTopK, TopK
from edgenmt.runtime.bundle.graphs import BANNED
from edgenmt.runtime.options import DecodingOptions
from edgenmt.runtime.search.state import Ending, Frontier, Path
from edgenmt.runtime.text.reserved import EOS, PAD

# A slot that scores below this is empty: the vocabulary offered fewer allowed tokens than the beam is wide.
_EMPTY = BANNED / 2


def beam_search(frontier: Frontier, options: DecodingOptions) -> list[list[Path]]:
    beam_size, caps = options.beam_size, frontier.caps
    endings: list[list[Ending]] = [[] for _ in frontier.sentences]  # by sentence, best first
    length = 0
    best: BatchTopK | None = frontier.start()
    while best:
        length += 1
        tokens: list[int] = []
        parents: list[int] = []
        scores: list[float] = []
        unfinished = []
        for row, sentence in enumerate(frontier.sentences):
            found, (row_tokens, row_parents, row_scores) = endings[sentence], best[row]
            if EOS in row_tokens[:beam_size]:
                divisor = length**options.length_penalty
                row_tokens, row_parents, row_scores = _finish(best[row], beam_size, found, length - 1, divisor)
            tokens += row_tokens[:beam_size]
            parents += row_parents[:beam_size]
            scores += row_scores[:beam_size]
            if length == caps[sentence]:
                for slot, score in enumerate(row_scores[:beam_size]):
                    if score > _EMPTY:
                        _record(found, Ending(score / length**options.length_penalty, length, slot, True))
            elif row_scores[0] > _EMPTY and (
                len(found) < options.num_hypotheses
                or _can_improve(found, row_scores[0], length, caps[sentence], options)
            ):
                unfinished.append(row)
        best = frontier.extend(tokens, parents, scores, unfinished)
    return [
        [frontier.trace(sentence, ending) for ending in found[: options.num_hypotheses]]
        for sentence, found in enumerate(endings)
    ]


def _finish(candidates: TopK, beam_size: int, endings: list[Ending], length: int, divisor: float) -> TopK:
    """Record the candidates that end within the beam, and give the others, with empty slots to fill it."""
    tokens, parents, scores = list(candidates[0]), list(candidates[1]), list(candidates[2])
    width, ended = min(beam_size, len(tokens)), 0
    while EOS in tokens[:width]:
        rank = tokens.index(EOS)
        del tokens[rank]
        parent, score = parents.pop(rank), scores.pop(rank)
        if rank + ended < beam_size and score > _EMPTY:
            _record(endings, Ending(score / divisor, length, parent, False))
        ended += 1
    room = width - len(tokens)
    return tokens + [PAD] * room, parents + [0] * room, scores + [BANNED] * room


def _record(endings: list[Ending], ending: Ending) -> None:
    """On a tie, the one found first stays ahead."""
    insort(endings, ending, key=lambda other: -other.score)


def _can_improve(endings: list[Ending], best_live: float, length: int, cap: int, options: DecodingOptions) -> bool:
    # A log-probability only falls, so the cap gives a true bound. It is loose, so once a beam's worth of hypotheses
    # have ended, a live one must be ahead as it stands.
    horizon = length if len(endings) >= options.beam_size else cap
    return bool(best_live / horizon**options.length_penalty > endings[options.num_hypotheses - 1].score)


def greedy_search(frontier: Frontier, options: DecodingOptions) -> list[list[Path]]:
    endings: dict[int, Ending] = {}
    length, caps, least_cap = 0, frontier.caps, min(frontier.caps)
    best: BatchTopK | None = frontier.start()
    while best:
        length += 1
        [(tokens, _, scores)] = best
        unfinished: Sequence[int] = range(len(tokens))
        if EOS in tokens or length >= least_cap:
            unfinished = []
            for row, sentence in enumerate(frontier.sentences):
                truncated = tokens[row] != EOS
                if truncated and length < caps[sentence]:
                    unfinished.append(row)
                else:
                    score = scores[row] / length**options.length_penalty
                    endings[sentence] = Ending(score, length if truncated else length - 1, 0, truncated)
        best = frontier.extend([*tokens], [0] * len(tokens), [*scores], unfinished)
    return [[frontier.trace(sentence, endings[sentence])] for sentence in range(len(endings))]
