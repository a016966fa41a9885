"""Beam search over a batch of sentences."""

from bisect import insort

import numpy as np

from edgenmt.runtime.backends.base import BANNED
from edgenmt.runtime.options import DecodingOptions
from edgenmt.runtime.search.frontier import Ending, Frontier, Path
from edgenmt.runtime.text.reserved import EOS

# A slot that scores below this is empty: the vocabulary offered fewer allowed tokens than the beam is wide.
_EMPTY = BANNED / 2


def beam_search(frontier: Frontier, options: DecodingOptions) -> list[list[Path]]:
    beam_size = options.beam_size
    endings: list[list[Ending]] = [[] for _ in frontier.sentences]  # by sentence, best first
    length = 0
    while frontier.sentences:
        length += 1
        divisor = length**options.length_penalty
        # Each hypothesis can end only once, so twice the beam always leaves enough to refill it.
        candidates = frontier.step(count=2 * beam_size)
        scores = candidates.scores
        parents, tokens = np.divmod(candidates.ids, np.int32(frontier.vocabulary_size))
        ended = tokens == EOS
        if ended.any():
            rows, ranks = ended[:, :beam_size].nonzero()
            for row, rank in zip(rows.tolist(), ranks.tolist(), strict=True):
                if (score := scores.item(row, rank)) > _EMPTY:
                    ending = Ending(score / divisor, length - 1, parents.item(row, rank), truncated=False)
                    _record(endings[frontier.sentences[row]], ending)
            chosen = np.arange(len(tokens))[:, None], ended.argsort(axis=1, kind="stable")[:, :beam_size]
            tokens, parents, scores = (
                tokens[chosen],
                parents[chosen],
                np.where(ended, np.float32(BANNED), scores)[chosen],
            )
        else:
            tokens, parents, scores = tokens[:, :beam_size], parents[:, :beam_size], scores[:, :beam_size]
        frontier.extend(candidates, tokens, parents, scores)

        unfinished = []
        for row, (sentence, best_live) in enumerate(zip(frontier.sentences, scores[:, 0].tolist(), strict=True)):
            if length == frontier.caps[sentence]:
                for slot, score in enumerate(scores[row].tolist()):
                    if score > _EMPTY:
                        _record(endings[sentence], Ending(score / divisor, length, slot, truncated=True))
            elif _can_improve(endings[sentence], best_live, length, frontier.caps[sentence], options):
                unfinished.append(row)
        frontier.keep(unfinished)
    return [
        [frontier.trace(sentence, ending) for ending in found[: options.num_hypotheses]]
        for sentence, found in enumerate(endings)
    ]


def _record(endings: list[Ending], ending: Ending) -> None:
    """On a tie, the one found first stays ahead."""
    insort(endings, ending, key=lambda other: -other.score)


def _can_improve(endings: list[Ending], best_live: float, length: int, cap: int, options: DecodingOptions) -> bool:
    if len(endings) < options.num_hypotheses:
        return best_live > _EMPTY
    # A log-probability only falls, so the cap gives a true bound. It is loose, so once a beam's worth of hypotheses
    # have ended, a live one must be ahead as it stands.
    horizon = length if len(endings) >= options.beam_size else cap
    return bool(best_live / horizon**options.length_penalty > endings[options.num_hypotheses - 1].score)
