"""The CPU's graphs for a shortlist. For one sentence each operator costs what a small product does, so they are few."""

import torch
from onnx import TensorProto

from edgenmt.export import int8
from edgenmt.export.builder import FLOAT, INT, GraphBuilder
from edgenmt.export.decoder_step import advance
from edgenmt.export.gates import TokenGates, state_gates
from edgenmt.runtime.bundle import Precision
from edgenmt.runtime.shortlist import Shortlist
from edgenmt.toolkit.checkpoint import Model

# With a smaller vocabulary, scoring all of it is about as quick, and exact.
_LEAST_VOCABULARY_RATIO = 3


def shortlist_pays(model: Model) -> bool:
    size = len(model.tokenizer.target.tokens)
    return model.shortlist is not None and size >= _LEAST_VOCABULARY_RATIO * len(model.shortlist.common)


def token_rows_graph(model: Model, token_gates: TokenGates, precision: Precision) -> GraphBuilder:
    """What a step needs of each token: its share of the gates, and its row of the output matrix."""
    graph, hidden = GraphBuilder("token_rows", precision), model.info.hidden_size
    tokens, vocabulary = graph.input("tokens", INT, ["tokens"]), model.network.vocabulary.weight
    if graph.is_int8:
        stored = int8.table(graph, vocabulary)
        rows = int8.dequantize(graph, stored._replace(name=graph.op("Gather", stored.name, tokens)))
    else:
        rows = graph.to_fp32(graph.op("Gather", graph.weight(vocabulary), tokens))
    graph.output("gates", token_gates.multiply(graph, tokens), graph.real, ["tokens", 4 * hidden])
    graph.output("rows", rows, FLOAT, ["tokens", hidden])
    return graph


def shortlist_step_graph(
    model: Model, token_gates: TokenGates, shortlist: Shortlist, precision: Precision
) -> GraphBuilder:
    """Its columns are the common tokens, then each sentence's own."""
    graph, hidden = GraphBuilder("shortlist_step", precision), model.info.hidden_size
    tokens, parents = (graph.input(name, INT, ["batch", "beam"]) for name in ("tokens", "parents"))
    state = graph.op("Gather", graph.input("state", graph.real, ["hypotheses", 3 * hidden]), parents)
    o_and_h, c = graph.ops("Split", 2, state, graph.integers(2 * hidden, hidden), axis=2)
    table = graph.input("token_gates", graph.real, ["vocabulary", 4 * hidden])
    from_token = token_gates.with_spelled(graph, tokens, graph.op("Gather", table, token_gates.known(graph, tokens)))
    from_state = state_gates(graph, model, o_and_h, graph.input("is_first", TensorProto.BOOL, []))
    h, c, o, attention = advance(graph, model, graph.op("Add", from_token, from_state), c)

    vocabulary, common, wide_o = model.network.vocabulary.weight, torch.tensor(shortlist.common), graph.to_fp32(o)
    if graph.is_int8:
        common_logits = int8.linear(graph, int8.quantize(graph, o), int8.as_stored(vocabulary)[common])
    else:
        common_logits = graph.op("MatMul", wide_o, graph.to_fp32(graph.weight(vocabulary[common].T)))
    own_rows = graph.input("own_rows", FLOAT, ["batch", "own", hidden])
    own_logits = graph.op("MatMul", wide_o, graph.op("Transpose", own_rows, perm=[0, 2, 1]))  # fused at load
    logits = graph.op("Concat", common_logits, own_logits, axis=2)
    allowed = graph.op("Add", logits, graph.input("column_mask", FLOAT, ["batch", "beam", "columns"]))
    totals = graph.op(
        "Add", graph.op("LogSoftmax", allowed, axis=2), graph.input("scores", FLOAT, ["batch", "beam", 1])
    )
    count = graph.input("count", TensorProto.INT64, [1])
    best_scores, best_columns = graph.ops("TopK", 2, graph.reshape(totals, 0, -1), count, axis=1)

    graph.output("next_state", graph.op("Concat", o, h, c, axis=2), graph.real, ["batch", "beam", 3 * hidden])
    graph.output("best_scores", best_scores, FLOAT, ["batch", "count"])
    graph.output("best_columns", best_columns, TensorProto.INT64, ["batch", "count"])
    graph.output("attention", attention, FLOAT, ["batch", "beam", "source"])
    return graph
