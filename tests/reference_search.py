"""Slow, plain searches over `ReferenceModel`, one sentence at a time, written from the rules in docs/translating.md."""

import math
from typing import NamedTuple

from tests.reference_model import END, RESERVED, START, UNKNOWN, log_softmax


class Found(NamedTuple):
    score: float
    ids: tuple
    read: tuple  # the tokens as they were fed back
    truncated: bool


def continuations(model, source_ids, encoded, hypothesis, no_repeat):
    """Each allowed (log-probability, id, hypothesis, state after the step)."""
    total, ids, read, state = hypothesis
    log_probabilities, _, state = model.step(encoded, state, read[-1] if read else model.start)
    banned = {0, START} | (set(range(4, len(RESERVED))) - set(source_ids))
    banned |= {UNKNOWN} if model.architecture == "subword" else set()
    banned |= set() if ids else {END}
    seen = {ids[start : start + no_repeat] for start in range(len(ids) - no_repeat + 1)} if no_repeat else set()
    allowed = [
        token
        for token, log_probability in enumerate(log_probabilities)
        if token not in banned and (*ids, token)[-no_repeat:] not in seen and log_probability > -math.inf
    ]
    chosen = log_softmax(log_probabilities[allowed]) if model.normalises_after_bans else log_probabilities[allowed]
    return [(total + score, token, hypothesis, state) for token, score in zip(allowed, chosen, strict=True)]


def grow(model, total, token, parent, state):
    return total, (*parent[1], token), (*parent[2], model.fed_back(token, state[2])), state


def beam_search(model, source, source_ids, *, beam, wanted, penalty, cap, no_repeat=0):
    encoded, state = model.encode(source)
    live, found = [(0.0, (), (), state)], []
    for length in range(1, cap + 1):
        options = [option for parent in live for option in continuations(model, source_ids, encoded, parent, no_repeat)]
        options.sort(key=lambda option: -option[0])
        for total, token, (_, ids, read, _), _ in options[:beam]:
            if token == END:
                found.append(Found(total / length**penalty, ids, read, False))
        if beam == 1 and found:
            break
        live = [grow(model, *option) for option in [option for option in options if option[1] != END][:beam]]
        if length == cap:
            found += [Found(total / length**penalty, ids, read, True) for total, ids, read, _ in live]
        found.sort(key=lambda hypothesis: -hypothesis.score)
        horizon = length if len(found) >= beam else cap
        if not live or (len(found) >= wanted and live[0][0] / horizon**penalty <= found[wanted - 1].score):
            break
    return found[:wanted]


def exhaustive_search(model, source, source_ids, *, penalty, cap, no_repeat=0):
    """Every sentence that the model can write within the cap, best first."""
    encoded, state = model.encode(source)

    def explore(hypothesis):
        total, ids, read, _ = hypothesis
        if len(ids) == cap:
            yield Found(total / cap**penalty, ids, read, True)
            return
        for option in continuations(model, source_ids, encoded, hypothesis, no_repeat):
            if option[1] == END:
                yield Found(option[0] / (len(ids) + 1) ** penalty, ids, read, False)
            else:
                yield from explore(grow(model, *option))

    return sorted(explore((0.0, (), (), state)), key=lambda hypothesis: -hypothesis.score)
