"""decoder_step.onnx: one step of every hypothesis, from reordering the state to choosing the best candidates."""

import numpy as np
from onnx import TensorProto
from torch import Tensor

from edgenmt.export import int8
from edgenmt.export.builder import FLOAT, INT, GraphBuilder
from edgenmt.export.gates import TokenGates, state_gates
from edgenmt.export.layers import gather_hypotheses, lstm_cell, state_linear
from edgenmt.runtime.backends.base import BANNED
from edgenmt.runtime.bundle import Precision
from edgenmt.runtime.text.reserved import BOS
from edgenmt.toolkit.checkpoint import Model


def decoder_step_graph(model: Model, token_gates: TokenGates, precision: Precision) -> GraphBuilder:
    graph, hidden = GraphBuilder("decoder_step", precision), model.info.hidden_size
    tokens, parents = (graph.input(name, INT, ["batch", "beam"]) for name in ("tokens", "parents"))
    h, c, o = (graph.input(name, graph.real, ["batch", "previous_beam", hidden]) for name in "hco")
    first_rows = graph.op("Mul", graph.positions(parents, 0), graph.op("Cast", graph.size(h, 1), to=INT))
    rows = graph.op("Add", parents, graph.unsqueeze(first_rows, 1))
    h, c, o = (gather_hypotheses(graph, state, rows, hidden) for state in (h, c, o))  # (batch, beam, hidden)

    is_first = ""
    from_token = token_gates.look_up_or_multiply(graph, token_gates.known(graph, tokens))
    if graph.is_int8:
        is_first = graph.op("Equal", graph.op("ReduceMax", tokens, keepdims=0), graph.constant(BOS, np.int32))
    from_state = state_gates(graph, model, graph.op("Concat", o, h, axis=2), is_first)
    gates = graph.op("Add", token_gates.with_spelled(graph, tokens, from_token), from_state)
    h, c, o, attention = advance(graph, model, gates, c)
    # Near 50, fp16 values are 0.03 apart, which is too coarse to rank hypotheses.
    best_scores, best_ids = _best_candidates(graph, graph.to_fp32(_logits(graph, o, model.network.vocabulary.weight)))
    attended = graph.op("Cast", graph.op("ArgMax", attention, axis=2, keepdims=0), to=INT)

    for name, state in (("next_h", h), ("next_c", c), ("next_o", o)):
        graph.output(name, state, graph.real, ["batch", "beam", hidden])
    graph.output("best_scores", best_scores, FLOAT, ["batch", "count"])
    graph.output("best_ids", best_ids, INT, ["batch", "count"])
    graph.output("attended", attended, INT, ["batch", "beam"])
    graph.output("attention", attention, FLOAT, ["batch", "beam", "source"])
    return graph


def advance(graph: GraphBuilder, model: Model, gates: str, c: str) -> tuple[str, str, str, str]:
    """The new h, c and o, and attention in fp32."""
    hidden = model.info.hidden_size
    keys = graph.input("keys", graph.real, ["batch", hidden, "source"])
    values = graph.input("values", graph.real, ["batch", "source", hidden])
    mask = graph.input("mask", graph.real, ["batch", 1, "source"])
    h, c = lstm_cell(graph, gates, c)
    # The beam is an axis of the product, so all hypotheses of a sentence share one copy of its memory.
    attention = graph.op("Softmax", graph.op("Add", graph.op("MatMul", h, keys), mask), axis=2)
    context = graph.op("MatMul", attention, values)
    o = graph.op("Tanh", graph.op("Add", context, state_linear(graph, h, model.network.decoder.combine.weight)))
    return h, c, o, graph.to_fp32(attention)


def _best_candidates(graph: GraphBuilder, logits: str) -> tuple[str, str]:
    scores = graph.input("scores", FLOAT, ["batch", "beam"])
    banned = graph.input("banned", INT, ["batch", "beam", "bans"])
    count = graph.op("Cast", graph.input("count", INT, [1]), to=TensorProto.INT64)
    # WebGPU has no LogSoftmax and would send every logit to the host. The best token's probability gives the same
    # normaliser, and cannot underflow.
    best_probability = graph.op("ReduceMax", graph.op("Softmax", logits, axis=2), axes=[2])
    normaliser = graph.op("Sub", graph.op("ReduceMax", logits, axes=[2]), graph.op("Log", best_probability))
    allowed = graph.op("ScatterElements", logits, banned, graph.filled_like(banned, BANNED, np.float32), axis=2)
    offsets = graph.op("Sub", graph.unsqueeze(scores, 2), normaliser)  # (batch, beam, 1)
    totals = graph.reshape(graph.op("Add", allowed, offsets), 0, -1)  # (batch, beam * vocabulary)
    best_scores, best_ids = graph.ops("TopK", 2, totals, count, axis=1)
    return best_scores, graph.op("Cast", best_ids, to=INT)


def _logits(graph: GraphBuilder, o: str, vocabulary: Tensor) -> str:
    """The matrix is stored once for `subword`, which also embeds with it. What is done to it here is folded at load."""
    if not graph.is_int8:
        return graph.op("MatMul", o, graph.to_real(graph.op("Transpose", graph.to_fp32(graph.weight(vocabulary)))))
    stored = int8.table(graph, vocabulary)
    scales = graph.constant(int8.channel_scales(int8.as_stored(vocabulary)).numpy())
    columns = graph.op("Transpose", graph.op("Div", int8.dequantize(graph, stored), graph.unsqueeze(scales, 1)))
    integers = graph.op("QuantizeLinear", columns, graph.constant(1), graph.constant(0, np.int8))
    return int8.product(graph, int8.quantize(graph, o), integers, scales)
