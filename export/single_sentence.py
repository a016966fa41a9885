"""The CPU's graphs for a sentence on its own. With no batch and no padding, they need far fewer operators."""

import numpy as np
import torch
from onnx import TensorProto

from edgenmt.export import quantize as int8
from edgenmt.export.builder import FLOAT, INT, GraphBuilder, Shape
from edgenmt.export.decoder import TokenGates, first_state_scale
from edgenmt.export.encoder import EncoderParts
from edgenmt.export.layers import lstm_cell
from edgenmt.runtime.bundle.bundle import Precision
from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.toolkit.checkpoint import Model


def lone_encoder_graph(model: Model, precision: Precision) -> GraphBuilder:
    graph, hidden = GraphBuilder("lone_encoder", precision), model.info.hidden_size
    parts = EncoderParts(graph, model.network)
    source = graph.input("source", INT, ["source", 1])
    _add_spellings(graph, model)
    states, last_h, last_c = (graph.reshape(output, -1, parts.width) for output in parts.read(source, ""))
    keys, values = parts.memory(states)
    h, c = parts.first_state(last_h, last_c)
    o = graph.constant(np.zeros((1, hidden)))
    if graph.is_int8:
        h = int8.quantize(graph, h, graph.constant(first_state_scale(model))).name
        o = graph.constant(np.full((1, hidden), int8.ZERO), np.uint8)

    graph.output("keys", keys, graph.real, ["source", hidden])
    graph.output("values", values, graph.real, ["source", hidden])
    graph.output("o_and_h", graph.op("Concat", o, h, axis=1), _state_type(graph), [1, 2 * hidden])
    graph.output("c", c, graph.real, [1, hidden])
    return graph


def lone_greedy_step_graph(
    model: Model, token_gates: TokenGates, shortlist: Shortlist, precision: Precision
) -> GraphBuilder:
    graph = GraphBuilder("lone_greedy_step", precision)
    step = _Step(graph, model, token_gates)
    gates = step.from_state(step.o_and_h, bias=step.from_tokens(graph.input("tokens", INT, [])))
    step.give_best(step.advance(gates, step.c, shortlist), graph.integers(1), [1, 1])
    return graph


def lone_beam_step_graph(
    model: Model, token_gates: TokenGates, shortlist: Shortlist, precision: Precision
) -> GraphBuilder:
    graph = GraphBuilder("lone_beam_step", precision)
    step = _Step(graph, model, token_gates)
    tokens, parents, families = (graph.input(name, INT, ["beam"]) for name in ("tokens", "parents", "families"))
    # Hypotheses with one parent share the largest product.
    from_state = step.from_state(graph.op("Gather", step.o_and_h, graph.input("distinct_parents", INT, ["families"])))
    gates = graph.op("Add", step.from_tokens(tokens), graph.op("Gather", from_state, families))
    log_probabilities = step.advance(gates, graph.op("Gather", step.c, parents), shortlist)
    totals = graph.reshape(graph.op("Add", log_probabilities, graph.input("scores", FLOAT, ["beam", 1])), 1, -1)
    step.give_best(totals, graph.input("count", TensorProto.INT64, [1]), [1, "count"])
    return graph


class _Step:
    """Computes what the shortlist's step does. In int8, `o` and `h` are kept as the bytes that the products read."""

    def __init__(self, graph: GraphBuilder, model: Model, token_gates: TokenGates) -> None:
        self._graph, self._model, self._token_gates, self._hidden = graph, model, token_gates, model.info.hidden_size
        self.o_and_h = graph.input("o_and_h", _state_type(graph), ["slots", 2 * self._hidden])
        self.c = graph.input("c", graph.real, ["slots", self._hidden])

    def from_tokens(self, tokens: str) -> str:
        graph, token_gates = self._graph, self._token_gates
        table = graph.input("token_gates", graph.real, ["vocabulary", 4 * self._hidden])
        _add_spellings(graph, self._model)
        return token_gates.with_spelled(graph, tokens, graph.op("Gather", table, token_gates.known(graph, tokens)))

    def from_state(self, o_and_h: str, bias: str = "") -> str:
        graph, weight = self._graph, self._model.network.decoder.state_gates.weight
        is_first = graph.input("is_first", INT, [])
        if graph.is_int8:
            scale = graph.op("Gather", graph.constant([int8.UNIT_SCALE, first_state_scale(self._model)]), is_first)
            return int8.product(graph, int8.Bytes(o_and_h, scale), *int8.per_channel(graph, weight), bias)
        return graph.op("Gemm", o_and_h, graph.weight(weight.T), bias)

    def advance(self, gates: str, c: str, shortlist: Shortlist) -> str:
        """Output the new state and attention, and return the log-probability of each column."""
        graph, hidden, network = self._graph, self._hidden, self._model.network
        h, c = lstm_cell(graph, gates, c)
        keys, values = (graph.input(name, graph.real, ["source", hidden]) for name in ("keys", "values"))
        attention = graph.op("Softmax", graph.op("Gemm", h, keys, transB=1), axis=1)
        h_bytes, combine = int8.quantize(graph, h) if graph.is_int8 else None, network.decoder.combine.weight
        from_h = int8.linear(graph, h_bytes, combine) if h_bytes else graph.linear(h, combine)
        o = real_o = graph.op("Tanh", graph.op("Gemm", attention, values, from_h))

        vocabulary, common, wide_o = network.vocabulary.weight, torch.tensor(shortlist.common), graph.to_fp32(o)
        mask = graph.input("common_mask", FLOAT, [len(common)])
        if h_bytes:
            o_bytes, columns = int8.quantize(graph, o), int8.per_channel(graph, int8.as_stored(vocabulary)[common])
            common_logits, o, h = int8.product(graph, o_bytes, *columns, mask), o_bytes.name, h_bytes.name
        else:
            common_logits = graph.op("Gemm", wide_o, graph.to_fp32(graph.weight(vocabulary[common].T)), mask)
        own_logits = graph.op("Gemm", wide_o, graph.input("own_rows", FLOAT, ["own", hidden]), transB=1)
        log_probabilities = graph.op("LogSoftmax", graph.op("Concat", common_logits, own_logits, axis=1), axis=1)

        graph.output("next_o_and_h", graph.op("Concat", o, h, axis=1), _state_type(graph), ["beam", 2 * hidden])
        graph.output("next_c", c, graph.real, ["beam", hidden])
        graph.output("attention", graph.to_fp32(attention), FLOAT, ["beam", "source"])
        if network.character_decoder:
            graph.output("o", real_o, graph.real, ["beam", hidden])
        return log_probabilities

    def give_best(self, scores: str, count: str, shape: Shape) -> None:
        best_scores, best_columns = self._graph.ops("TopK", 2, scores, count, axis=1)
        self._graph.output("best_scores", best_scores, FLOAT, shape)
        self._graph.output("best_columns", best_columns, TensorProto.INT64, shape)


def _add_spellings(graph: GraphBuilder, model: Model) -> None:
    if model.tokenizer.speller:
        graph.input("spellings", INT, ["words", "characters"])


def _state_type(graph: GraphBuilder) -> int:
    return TensorProto.UINT8 if graph.is_int8 else graph.real
