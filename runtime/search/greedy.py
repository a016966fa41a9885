"""A beam of one: take the best token until it is the end mark."""

from edgenmt.runtime.options import DecodingOptions
from edgenmt.runtime.search.frontier import Ending, Frontier, Path
from edgenmt.runtime.text.reserved import EOS


def greedy_search(frontier: Frontier, options: DecodingOptions) -> list[list[Path]]:
    endings: dict[int, Ending] = {}
    length = 0
    while frontier.sentences:
        length += 1
        best = frontier.step(1)
        tokens, unfinished = best.ids.ravel().tolist(), []
        for row, sentence in enumerate(frontier.sentences):
            truncated = tokens[row] != EOS
            if truncated and length < frontier.caps[sentence]:
                unfinished.append(row)
            else:
                score = best.scores.item(row) / length**options.length_penalty
                endings[sentence] = Ending(score, length if truncated else length - 1, 0, truncated)
        frontier.follow(best, tokens, unfinished)
    return [[frontier.trace(sentence, endings[sentence])] for sentence in range(len(endings))]
