"""A beam of one: take the best token until it is the end mark."""

from collections.abc import Sequence

from edgenmt.runtime.backends.base import Best
from edgenmt.runtime.options import DecodingOptions
from edgenmt.runtime.search.state import Ending, Frontier, Path
from edgenmt.runtime.text.reserved import EOS


def greedy_search(frontier: Frontier, options: DecodingOptions) -> list[list[Path]]:
    endings: dict[int, Ending] = {}
    length, caps, least_cap = 0, frontier.caps, min(frontier.caps)
    best: Best | None = frontier.start()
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
