"""The baseline: beam search in eager PyTorch, one sentence at a time, by the runtime's own rules."""

import torch

from edgenmt.runtime.options import DecodingOptions
from edgenmt.runtime.text.normalize import normalize
from edgenmt.runtime.text.reserved import BOS, EOS, PAD, PLACEHOLDER_IDS, UNK
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.data.batching import Tokens
from edgenmt.toolkit.model.seq2seq import State

_BANNED = torch.tensor([PAD, UNK, BOS, *PLACEHOLDER_IDS])


@torch.inference_mode()
def translate_eagerly(model: Model, text: str, beam_size: int) -> str:
    """For a `subword` model. Beams share the encoder's memory and run as one batch, as good PyTorch code has it."""
    network, vocabulary = model.network, model.tokenizer.target
    source = model.tokenizer.source.encode(normalize(text))
    cap = DecodingOptions().length_cap(len(source.ids))
    memory, state = network.encode(Tokens.of(model.tokenizer.pack_sources([source]), torch.device("cpu")))
    live, scores = [[BOS]], torch.zeros(1)
    finished: list[tuple[float, list[int]]] = []
    for length in range(1, cap + 1):
        embedded = network.vocabulary(torch.tensor([ids[-1] for ids in live]))
        state, _ = network.decoder.step(network.decoder.embedding_gates(embedded), memory, state)
        totals = network.log_probabilities(state.o).index_fill_(1, _BANNED, -torch.inf) + scores.unsqueeze(1)
        if length == 1:
            totals[:, EOS] = -torch.inf
        best = totals.flatten().topk(2 * beam_size)
        kept = []
        for rank, (score, index) in enumerate(zip(best.values.tolist(), best.indices.tolist(), strict=True)):
            parent, token = divmod(index, len(vocabulary.tokens))
            if token != EOS:
                kept.append((score, parent, [*live[parent], token]))
            elif rank < beam_size:
                finished.append((score / length, live[parent]))
        kept_scores, parents, live = (list(column) for column in zip(*kept[:beam_size], strict=True))
        horizon = length if len(finished) >= beam_size else cap
        if length == cap:
            finished.append((kept_scores[0] / length, live[0]))
        elif finished and kept_scores[0] / horizon <= max(finished)[0]:
            break
        scores, rows = torch.tensor(kept_scores), torch.tensor(parents)
        state = State(*(tensor.index_select(0, rows) for tensor in state))
    return vocabulary.join([vocabulary.tokens[token] for token in max(finished)[1][1:]])
