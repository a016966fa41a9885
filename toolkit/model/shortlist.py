"""Learns the lexical shortlist: the target tokens worth scoring for each source token, by IBM Model 1."""

import random
from collections import Counter
from collections.abc import Sequence

import numpy as np

from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.runtime.text.inline_case import CASE_TAGS
from edgenmt.runtime.text.reserved import RESERVED_TOKENS
from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.toolkit.data.alignment import MAX_LINKS, Links
from edgenmt.toolkit.data.basic_augmentation import add_typing_noise
from edgenmt.toolkit.data.batching import encode_pair
from edgenmt.toolkit.data.corpus import Pair, shuffled_indexes

# Common tokens are on every sentence's list. One matmul scores them for a whole batch, so they are cheap.
_COMMON_TOKENS = 512
_TRANSLATIONS = 12  # the most for one source token
_LEAST_PROBABILITY = 0.005
_MAX_PAIRS = 600_000
_COUNTED_PAIRS = 30_000  # token frequencies are estimated from this many
# A large corpus does not fit in `MAX_LINKS`. So a pair is taken only while one of its tokens has had fewer sightings
# than this, and a frequent token is kept in only this share of the pairs.
_ENOUGH_SIGHTINGS = 60
_KEPT_SHARE = 0.005
_NOISY_SHARE = 0.3  # of sources, which are also counted with typing noise
_NULL_WORD = ""  # aligned with the target tokens that translate nothing


def learn_shortlist(tokenizer: Tokenizer, pairs: Sequence[Pair], earlier: Shortlist | None = None) -> Shortlist:
    """Learn a shortlist from the pairs. When fine-tuning, it also keeps every token of the `earlier` one."""
    rng = random.Random(0)
    order = shuffled_indexes(len(pairs), rng)[:_MAX_PAIRS]
    counted = [encode_pair(tokenizer, pairs[index]) for index in order[:_COUNTED_PAIRS]]
    counts = np.bincount(
        [token for _, target in counted for token in target.ids], minlength=len(tokenizer.target.tokens)
    )
    is_large = sum(len(source.ids) * len(target.ids) for source, target in counted) * len(order) > MAX_LINKS * len(
        counted
    )
    source_counts = Counter(token for source, _ in counted for token in source.tokens)
    target_counts = counts.tolist()
    source_ids = {_NULL_WORD: 0}
    sources, targets = [], []
    links = 0
    sightings: Counter[str] = Counter()
    for pair in map(pairs.__getitem__, order):
        texts = [pair.source, add_typing_noise(pair.source, rng)] if rng.random() < _NOISY_SHARE else [pair.source]
        variants = [list(dict.fromkeys(tokenizer.source.encode(text).tokens)) for text in texts]
        if is_large and min(map(sightings.__getitem__, variants[-1])) >= _ENOUGH_SIGHTINGS:
            continue
        sightings.update({token for tokens in variants for token in tokens})
        target = tokenizer.target.encode(pair.target).ids
        if is_large:
            # One draw serves both sides, so that a frequent word and its translation mostly stay or go together.
            most = _KEPT_SHARE * len(counted) / (1 - rng.random())
            target = [token for token in dict.fromkeys(target) if target_counts[token] <= most]
            variants = [[token for token in variants[-1] if source_counts[token] <= most]]
        for tokens in variants:
            sources.append([0, *(source_ids.setdefault(token, len(source_ids)) for token in tokens)])
            targets.append(target)
            links += len(sources[-1]) * len(target)
        if links > MAX_LINKS:
            break

    frequent = [token for token in np.argsort(-counts, kind="stable").tolist() if token >= len(RESERVED_TOKENS)]
    frequent = [token for token in frequent[: _COMMON_TOKENS - len(RESERVED_TOKENS)] if counts[token]]
    common = {*range(len(RESERVED_TOKENS)), *frequent, *(earlier.common if earlier else ())}
    common.update(index for index, token in enumerate(tokenizer.target.tokens) if token in CASE_TAGS)

    translations: dict[str, set[int]] = {}
    tokens_by_id = list(source_ids)
    for source, target_id in _likely_translations(sources, targets):
        # The list of a token seen once would give away the words of its sentence.
        if target_id in common or sightings[token := tokens_by_id[source]] < 2:
            continue
        if len(found := translations.setdefault(token, set())) < _TRANSLATIONS:
            found.add(target_id)
    for token, old in earlier.translations.items() if earlier else ():
        translations.setdefault(token, set()).update(old)
    if earlier and not is_large:
        # A user's own terms often occur only once. As common tokens they stay reachable, and reveal no sentence.
        # A large corpus would make most of the vocabulary common in this way.
        for source_row, target in zip(sources, targets, strict=True):
            read = [tokens_by_id[source] for source in source_row]
            unreached = set(target).difference(common, *(translations.get(token, ()) for token in read))
            common.update(token for token in unreached if tokenizer.target.tokens[token] not in read)
    return Shortlist(sorted(common), {token: sorted(found - common) for token, found in translations.items()})


def _likely_translations(sources: list[list[int]], targets: list[list[int]]) -> list[list[int]]:
    """Fit IBM Model 1 by EM, and return the likely [source id, target id] pairs, the likeliest first."""
    links = Links(sources, targets)
    probability = links.translation_table()
    order = np.argsort(-probability, kind="stable")[: np.count_nonzero(probability >= _LEAST_PROBABILITY)]
    likely: list[list[int]] = np.stack([links.entry_source[order], links.entry_target[order]], axis=1).tolist()
    return likely
