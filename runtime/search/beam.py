"""Beam search over a batch of sentences. On a few numbers at a time, plain lists are quicker than NumPy."""

from bisect import insort

from edgenmt.runtime.backends.base import BANNED
from edgenmt.runtime.options import DecodingOptions
from edgenmt.runtime.search.frontier import Ending, Frontier, Path
from edgenmt.runtime.text.reserved import EOS, PAD

# A slot that scores below this is empty: the vocabulary offered fewer allowed tokens than the beam is wide.
_EMPTY = BANNED / 2


def beam_search(frontier: Frontier, options: DecodingOptions) -> list[list[Path]]:
    beam_size, size = options.beam_size, frontier.vocabulary_size
    endings: list[list[Ending]] = [[] for _ in frontier.sentences]  # by sentence, best first
    length = 0
    while frontier.sentences:
        length += 1
        divisor = length**options.length_penalty
        # Each hypothesis can end only once, so twice the beam always leaves enough to refill it.
        candidates = frontier.step(2 * beam_size)
        all_ids, all_scores = candidates.ids.tolist(), candidates.scores.tolist()
        width = min(beam_size, len(all_ids[0]))
        tokens: list[int] = []
        parents: list[int] = []
        scores: list[float] = []
        unfinished = []
        for row, sentence in enumerate(frontier.sentences):
            found, cap, row_scores, room = endings[sentence], frontier.caps[sentence], all_scores[row], width
            for rank, candidate in enumerate(all_ids[row]):
                if (token := candidate % size) != EOS:
                    tokens.append(token)
                    parents.append(candidate // size)
                    scores.append(row_scores[rank])
                    if not (room := room - 1):
                        break
                elif rank < beam_size and row_scores[rank] > _EMPTY:
                    _record(found, Ending(row_scores[rank] / divisor, length - 1, candidate // size, False))
            else:
                tokens += [PAD] * room
                parents += [0] * room
                scores += [BANNED] * room
            if length == cap:
                for slot, score in enumerate(scores[-width:]):
                    if score > _EMPTY:
                        _record(found, Ending(score / divisor, length, slot, True))
            elif _can_improve(found, scores[-width], length, cap, options):
                unfinished.append(row)
        frontier.extend(candidates, tokens, parents, scores, unfinished)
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
