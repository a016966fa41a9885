"""decoder_step.onnx: one step of every hypothesis, from reordering the state to choosing the best candidates."""

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor

from edgenmt.export.builder import FLOAT, INT, GraphBuilder
from edgenmt.export.layers import character_cnn, gather_hypotheses, lstm_cell
from edgenmt.runtime.backends.base import BANNED
from edgenmt.runtime.bundle import Precision
from edgenmt.runtime.text.reserved import BOS
from edgenmt.toolkit.characters import CharacterCNN
from edgenmt.toolkit.checkpoint import Model

# The folded table is four times the embeddings' size. Past this many values (64 MB) a small device cannot spare it.
_MAX_FOLDED_VALUES = 1 << 24


def decoder_step_graph(model: Model, precision: Precision) -> bytes:
    graph, decoder, hidden = GraphBuilder("decoder_step", precision), model.network.decoder, model.info.hidden_size
    tokens = graph.input("tokens", INT, ["batch", "beam"])
    parents = graph.input("parents", INT, ["batch", "beam"])
    scores = graph.input("scores", FLOAT, ["batch", "beam"])
    banned = graph.input("banned", INT, ["batch", "beam", "bans"])
    count = graph.input("count", INT, [1])
    keys = graph.input("keys", graph.real, ["batch", hidden, "source"])
    values = graph.input("values", graph.real, ["batch", "source", hidden])
    mask = graph.input("mask", graph.real, ["batch", 1, "source"])
    h, c, o = (graph.input(name, graph.real, ["batch", "previous_beam", hidden]) for name in "hco")

    first_rows = graph.op("Mul", graph.positions(parents, 0), graph.op("Cast", graph.size(h, 1), to=INT))
    rows = graph.op("Add", parents, graph.unsqueeze(first_rows, 1))
    h, c, o = (gather_hypotheses(graph, state, rows, hidden) for state in (h, c, o))  # (batch, beam, hidden)

    vocabulary = graph.weight(model.network.vocabulary.weight)
    state_gates = graph.linear(graph.op("Concat", o, h, axis=2), decoder.state_gates.weight)
    h, c = lstm_cell(graph, graph.op("Add", _embedding_gates(graph, model, tokens, vocabulary), state_gates), c)
    # The beam is an axis of the product, so all hypotheses of a sentence share one copy of its memory.
    attention = graph.op("Softmax", graph.op("Add", graph.op("MatMul", h, keys), mask), axis=2)
    context = graph.op("MatMul", attention, values)
    o = graph.op("Tanh", graph.op("Add", context, graph.linear(h, decoder.combine.weight)))

    # Stored once for `subword`, which also embeds with it. In fp32 the transpose is folded at load on any backend.
    projection = graph.to_real(graph.op("Transpose", graph.to_fp32(vocabulary)))
    best_scores, best_ids = _best_candidates(graph, graph.op("MatMul", o, projection), scores, banned, count)
    attention = graph.to_fp32(attention)
    attended = graph.op("Cast", graph.op("ArgMax", attention, axis=2, keepdims=0), to=INT)

    for name, state in (("next_h", h), ("next_c", c), ("next_o", o)):
        graph.output(name, state, graph.real, ["batch", "beam", hidden])
    graph.output("best_scores", best_scores, FLOAT, ["batch", "count"])
    graph.output("best_ids", best_ids, INT, ["batch", "count"])
    graph.output("attended", attended, INT, ["batch", "beam"])
    graph.output("attention", attention, FLOAT, ["batch", "beam", "source"])
    return graph.serialize()


def _embedding_gates(graph: GraphBuilder, model: Model, tokens: str, vocabulary: str) -> str:
    """The previous token's share of the gates: (batch, beam, 4 * hidden)."""
    embedding, layer = model.network.target_embedding, model.network.decoder.embedding_gates
    size = len(model.tokenizer.target.tokens)
    weight, bias = graph.weight(layer.weight.T), graph.weight(layer.bias)

    def gates_of(embedded: str) -> str:
        return graph.op("Add", graph.op("MatMul", embedded, weight), bias)

    def look_up(table: str, ids: str) -> str:
        if size * layer.out_features > _MAX_FOLDED_VALUES:
            return gates_of(graph.op("Gather", table, ids))
        # All its inputs are constants, so it is computed once, at load. A CPU folds constants only in fp32.
        product = graph.op("MatMul", graph.to_fp32(table), graph.to_fp32(weight))
        return graph.op("Gather", graph.to_real(graph.op("Add", product, graph.to_fp32(bias))), ids)

    if not isinstance(embedding, CharacterCNN):
        return look_up(vocabulary if embedding is None else graph.weight(embedding.weight), tokens)
    last_known = graph.constant(size - 1, np.int32)
    known = look_up(graph.weight(_embed_known_words(model, embedding)), graph.op("Min", tokens, last_known))
    spelled_gates = gates_of(character_cnn(graph, embedding, graph.input("spellings", INT, ["words", "characters"])))
    word = graph.op("Max", graph.op("Sub", tokens, graph.constant(size, np.int32)), graph.constant(0, np.int32))
    is_spelled = graph.unsqueeze(graph.op("Greater", tokens, last_known), 2)
    return graph.op("Where", is_spelled, graph.op("Gather", spelled_gates, word), known)


@torch.no_grad()
def _embed_known_words(model: Model, cnn: CharacterCNN) -> Tensor:
    assert model.tokenizer.speller
    words = ["" if index == BOS else word for index, word in enumerate(model.tokenizer.target.tokens)]
    spellings = torch.from_numpy(model.tokenizer.speller.target.spell(words)).long()
    return torch.cat([cnn(chunk) for chunk in torch.split(spellings, 1024)])


def _best_candidates(graph: GraphBuilder, logits: str, scores: str, banned: str, count: str) -> tuple[str, str]:
    # Near 50, fp16 values are 0.03 apart, which is too coarse to rank hypotheses.
    logits = graph.to_fp32(logits)
    # WebGPU has no LogSoftmax and would send every logit to the host. The best token's probability gives the same
    # normaliser, and cannot underflow.
    best_probability = graph.op("ReduceMax", graph.op("Softmax", logits, axis=2), axes=[2])
    normaliser = graph.op("Sub", graph.op("ReduceMax", logits, axes=[2]), graph.op("Log", best_probability))
    allowed = graph.op("ScatterElements", logits, banned, graph.filled_like(banned, BANNED, np.float32), axis=2)
    offsets = graph.op("Sub", graph.unsqueeze(scores, 2), normaliser)  # (batch, beam, 1)
    totals = graph.reshape(graph.op("Add", allowed, offsets), 0, -1)  # (batch, beam * vocabulary)
    best_scores, best_ids = graph.ops("TopK", 2, totals, graph.op("Cast", count, to=TensorProto.INT64), axis=1)
    return best_scores, graph.op("Cast", best_ids, to=INT)
