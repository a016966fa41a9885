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
    beam_size, wanted, max_lengths = options.beam_size, options.num_hypotheses, state.max_lengths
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
            if EOS in (live := row_tokens[:beam_size]):
                _take_out_eos(best[row], beam_size, found, length - 1, divisor)
                live = row_tokens[:beam_size]
            tokens += live
            parents += row_parents[:beam_size]
            scores += row_scores[:beam_size]
            if length == max_lengths[sentence]:
                for slot, score in enumerate(row_scores[:beam_size]):
                    if score > _EMPTY:
                        insort(found, (-score / divisor, length, slot, True))
            elif row_scores[0] > _EMPTY:
                if len(found) < wanted:
                    unfinished.append(row)
                    continue
                # The best live hypothesis must be able to outrank a finished one that would be returned. A
                # log-probability only falls, so the maximum length gives a true bound. That is loose, so once
                # `beam_size` hypotheses have finished, the live one is scored at its current length instead.
                horizon = divisor if len(found) >= beam_size else max_lengths[sentence] ** options.length_penalty
                if -row_scores[0] / horizon < found[wanted - 1][0]:
                    unfinished.append(row)
        best = state.extend(tokens, parents, scores, unfinished)
    return [
        [state.backtrack(sentence, hypothesis) for hypothesis in found[:wanted]]
        for sentence, found in enumerate(finished)
    ]


def _take_out_eos(candidates: TopK, beam_size: int, finished: list[Finished], length: int, divisor: float) -> None:
    """Move the beam's EOS candidates to `finished`. The others move up, and empty ones fill the end of the lists."""
    tokens, parents, scores = candidates
    removed = 0
    while EOS in tokens[:beam_size]:
        rank = tokens.index(EOS)
        if rank + removed < beam_size and scores[rank] > _EMPTY:
            insort(finished, (-scores[rank] / divisor, length, parents[rank], False))
        del tokens[rank], parents[rank], scores[rank]
        tokens.append(PAD)
        parents.append(0)
        scores.append(BANNED)
        removed += 1


def greedy_search(state: SearchState, options: DecodingOptions) -> list[list[TokenHypothesis]]:
    """Take the most probable token at each step until EOS, and return each sentence's one hypothesis."""
    finished: dict[int, Finished] = {}
    length = 0
    least_max_length = min(state.max_lengths)
    best: BatchTopK | None = state.start()
    while best:
        length += 1
        [(tokens, parents, scores)] = best
        unfinished: Sequence[int] = range(len(tokens))
        if EOS in tokens or length >= least_max_length:
            unfinished = []
            for row, sentence in enumerate(state.sentences):
                truncated = tokens[row] != EOS
                if truncated and length < state.max_lengths[sentence]:
                    unfinished.append(row)
                else:
                    score = scores[row] / length**options.length_penalty
                    finished[sentence] = -score, length if truncated else length - 1, 0, truncated
        best = state.extend(tokens, parents, scores, unfinished)
    return [[state.backtrack(sentence, finished[sentence])] for sentence in range(len(finished))]
