"""A beam of one: take the best token until it is the end mark."""

from edgenmt.runtime.backends.base import Best
from edgenmt.runtime.options import DecodingOptions
from edgenmt.runtime.search.frontier import Ending, Frontier, Path
from edgenmt.runtime.text.reserved import EOS


def greedy_search(frontier: Frontier, options: DecodingOptions) -> list[list[Path]]:
    endings: dict[int, Ending] = {}
    length, caps = 0, frontier.caps
    best: Best | None = frontier.start()
    while best:
        length += 1
        tokens, scores, unfinished = [], [], []
        for row, sentence in enumerate(frontier.sentences):
            (token,), _, (score,) = best[row]
            tokens.append(token)
            scores.append(score)
            if token != EOS and length < caps[sentence]:
                unfinished.append(row)
            else:
                truncated = token != EOS
                score /= length**options.length_penalty
                endings[sentence] = Ending(score, length if truncated else length - 1, 0, truncated)
        best = frontier.extend(tokens, [0] * len(tokens), scores, unfinished)
    return [[frontier.trace(sentence, endings[sentence])] for sentence in range(len(endings))]
