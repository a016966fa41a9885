"""Beam search and greedy search over a batch of sentences.

A step handles only a few numbers, for which plain lists are quicker than NumPy.
"""

from bisect import insort
from collections.abc import Sequence

from edgenmt.runtime.backends.base import BatchTopK, TopK
from edgenmt.runtime.bundle.graphs import BANNED
from edgenmt.runtime.options import DecodingOptions
from edgenmt.runtime.search.state import Finished, SearchState, TokenHypothesis
from edgenmt.runtime.text.reserved import EOS, PAD

# A slot that scores below this is empty: the vocabulary offered fewer allowed tokens than the beam is wide.
_EMPTY = BANNED / 2


def beam_search(state: SearchState, options: DecodingOptions) -> list[list[TokenHypothesis]]:
    """Run beam search to the end, and return each sentence's best `num_hypotheses` hypotheses, best first."""
    beam_size = options.beam_size
    finished: list[list[Finished]] = [[] for _ in state.sentences]  # by sentence, best first
    length = 0
    best: BatchTopK | None = state.start()
    while best:
        length += 1
        divisor = length**options.length_penalty
        tokens: list[int] = []
        parents: list[int] = []
        scores: list[float] = []
        unfinished = []
        for row, sentence in enumerate(state.sentences):
            found = finished[sentence]
            row_tokens, row_parents, row_scores = best[row]
            if EOS in row_tokens[:beam_size]:
                row_tokens, row_parents, row_scores = _take_out_eos(best[row], beam_size, found, length - 1, divisor)
            tokens += row_tokens[:beam_size]
            parents += row_parents[:beam_size]
            scores += row_scores[:beam_size]
            if length == state.max_lengths[sentence]:
                for slot, score in enumerate(row_scores[:beam_size]):
                    if score > _EMPTY:
                        _record(found, Finished(score / divisor, length, slot, True))
            elif row_scores[0] > _EMPTY and (
                len(found) < options.num_hypotheses
                or _can_improve(found, row_scores[0], length, state.max_lengths[sentence], options)
            ):
                unfinished.append(row)
        best = state.extend(tokens, parents, scores, unfinished)
    return [
        [state.backtrack(sentence, hypothesis) for hypothesis in found[: options.num_hypotheses]]
        for sentence, found in enumerate(finished)
    ]


def _take_out_eos(candidates: TopK, beam_size: int, finished: list[Finished], length: int, divisor: float) -> TopK:
    """Move the beam's EOS candidates to `finished`, and return the other candidates, padded to the beam's width."""
    tokens, parents, scores = list(candidates[0]), list(candidates[1]), list(candidates[2])
    width = min(beam_size, len(tokens))
    removed = 0
    while EOS in tokens[:width]:
        rank = tokens.index(EOS)
        del tokens[rank]
        parent, score = parents.pop(rank), scores.pop(rank)
        if rank + removed < beam_size and score > _EMPTY:
            _record(finished, Finished(score / divisor, length, parent, False))
        removed += 1
    padding = width - len(tokens)
    return tokens + [PAD] * padding, parents + [0] * padding, scores + [BANNED] * padding


def _record(finished: list[Finished], hypothesis: Finished) -> None:
    """Insert a finished hypothesis in order of score, best first. On a tie, the one found first stays ahead."""
    insort(finished, hypothesis, key=lambda other: -other.score)


def _can_improve(
    finished: list[Finished], best_live: float, length: int, max_length: int, options: DecodingOptions
) -> bool:
    """Tell whether a sentence's best live hypothesis could still outrank a finished one that would be returned."""
    # A log-probability only falls, so the maximum length gives a true bound. It is loose, so once `beam_size`
    # hypotheses have finished, a live one is scored at its current length instead.
    horizon = length if len(finished) >= options.beam_size else max_length
    return bool(best_live / horizon**options.length_penalty > finished[options.num_hypotheses - 1].score)


def greedy_search(state: SearchState, options: DecodingOptions) -> list[list[TokenHypothesis]]:
    """Take the most probable token at each step until EOS, and return each sentence's one hypothesis."""
    finished: dict[int, Finished] = {}
    length = 0
    least_max_length = min(state.max_lengths)
    best: BatchTopK | None = state.start()
    while best:
        length += 1
        [(tokens, _, scores)] = best
        unfinished: Sequence[int] = range(len(tokens))
        if EOS in tokens or length >= least_max_length:
            unfinished = []
            for row, sentence in enumerate(state.sentences):
                truncated = tokens[row] != EOS
                if truncated and length < state.max_lengths[sentence]:
                    unfinished.append(row)
                else:
                    score = scores[row] / length**options.length_penalty
                    finished[sentence] = Finished(score, length if truncated else length - 1, 0, truncated)
        best = state.extend([*tokens], [0] * len(tokens), [*scores], unfinished)
    return [[state.backtrack(sentence, finished[sentence])] for sentence in range(len(finished))]
