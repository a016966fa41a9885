"""A beam of one: take the best token until it is the end mark."""

import numpy as np

from edgenmt.runtime.options import DecodingOptions
from edgenmt.runtime.search.frontier import Ending, Frontier, Path
from edgenmt.runtime.text.reserved import EOS


def greedy_search(frontier: Frontier, options: DecodingOptions) -> list[list[Path]]:
    paths: list[list[Path]] = [[] for _ in frontier.sentences]
    parents = np.zeros((len(paths), 1), np.int32)
    length = 0
    while frontier.sentences:
        length += 1
        best = frontier.step(count=1)
        frontier.extend(best, best.ids, parents[: len(best.ids)], best.scores)
        unfinished = []
        for row, (sentence, token) in enumerate(zip(frontier.sentences, best.ids[:, 0].tolist(), strict=True)):
            if token != EOS and length < frontier.caps[sentence]:
                unfinished.append(row)
                continue
            score, truncated = best.scores.item(row, 0) / length**options.length_penalty, token != EOS
            paths[sentence].append(
                frontier.trace(sentence, Ending(score, length if truncated else length - 1, 0, truncated))
            )
        frontier.keep(unfinished)
    return paths
