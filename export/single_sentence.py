"""Writes the CPU's graphs for a single sentence, which have no batch axis or padding and so far fewer operators."""

import numpy as np
import torch
from onnx import TensorProto

from edgenmt.export import quantize
from edgenmt.export.builder import FLOAT, INT, GraphBuilder
from edgenmt.export.decoder import TokenGates, first_state_scale
from edgenmt.export.encoder import EncoderLayers
from edgenmt.export.layers import lstm_cell
from edgenmt.runtime.bundle.bundle import Precision
from edgenmt.runtime.bundle.graphs import Axes
from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.toolkit.checkpoint import Model


def single_encoder_graph(model: Model, precision: Precision) -> GraphBuilder:
    graph, hidden = GraphBuilder("lone_encoder", precision), model.info.hidden_size
    layers = EncoderLayers(graph, model.network)
    source = graph.input("source", INT, ["source", 1])
    _add_spellings(graph, model)
    states, last_h, last_c = (graph.reshape(output, -1, layers.width) for output in layers.lstm(source, ""))
    keys, values = layers.memory(states)
    h, c = layers.first_state(last_h, last_c)
    o = graph.constant(np.zeros((1, hidden)))
    if graph.is_int8:
        h = quantize.activation(graph, h, graph.constant(first_state_scale(model))).name
        o = graph.constant(np.full((1, hidden), quantize.ZERO_POINT), np.uint8)

    graph.output("keys", keys, graph.float_type, ["source", hidden])
    graph.output("values", values, graph.float_type, ["source", hidden])
    graph.output("o_and_h", graph.op("Concat", o, h, axis=1), _state_type(graph), [1, 2 * hidden])
    graph.output("c", c, graph.float_type, [1, hidden])
    return graph


def single_greedy_step_graph(
    model: Model, token_gates: TokenGates, shortlist: Shortlist, precision: Precision
) -> GraphBuilder:
    graph = GraphBuilder("lone_greedy_step", precision)
    step = _Step(graph, model, token_gates)
    gates = step.state_term(step.o_and_h, bias=step.token_term(graph.input("tokens", INT, [])))
    step.output_top_k(step.advance(gates, step.c, shortlist), graph.integers(1), [1, 1])
    return graph


def single_beam_step_graph(
    model: Model, token_gates: TokenGates, shortlist: Shortlist, precision: Precision
) -> GraphBuilder:
    graph = GraphBuilder("lone_beam_step", precision)
    step = _Step(graph, model, token_gates)
    tokens, parents, parent_indices = (graph.input(name, INT, ["beam"]) for name in ("tokens", "parents", "families"))
    # Hypotheses with one parent share the largest matmul, so it runs once for each distinct parent.
    state_term = step.state_term(graph.op("Gather", step.o_and_h, graph.input("distinct_parents", INT, ["families"])))
    gates = graph.op("Add", step.token_term(tokens), graph.op("Gather", state_term, parent_indices))
    log_probabilities = step.advance(gates, graph.op("Gather", step.c, parents), shortlist)
    totals = graph.reshape(graph.op("Add", log_probabilities, graph.input("scores", FLOAT, ["beam", 1])), 1, -1)
    step.output_top_k(totals, graph.input("count", TensorProto.INT64, [1]), [1, "count"])
    return graph


class _Step:
    """Writes one decoder step for a single sentence. In int8, `o` and `h` stay quantised between steps."""

    def __init__(self, graph: GraphBuilder, model: Model, token_gates: TokenGates) -> None:
        self._graph, self._model, self._token_gates, self._hidden = graph, model, token_gates, model.info.hidden_size
        self.o_and_h = graph.input("o_and_h", _state_type(graph), ["slots", 2 * self._hidden])
        self.c = graph.input("c", graph.float_type, ["slots", self._hidden])

    def token_term(self, tokens: str) -> str:
        graph, token_gates = self._graph, self._token_gates
        table = graph.input("token_gates", graph.float_type, ["vocabulary", 4 * self._hidden])
        _add_spellings(graph, self._model)
        known_gates = graph.op("Gather", table, token_gates.clamp_to_vocabulary(graph, tokens))
        return token_gates.with_spelled(graph, tokens, known_gates)

    def state_term(self, o_and_h: str, bias: str = "") -> str:
        graph, weight = self._graph, self._model.network.decoder.state_gates.weight
        is_first = graph.input("is_first", INT, [])
        if graph.is_int8:
            scale = graph.op("Gather", graph.constant([quantize.UNIT_SCALE, first_state_scale(self._model)]), is_first)
            integers, scales = quantize.per_channel(graph, weight)
            return quantize.matmul(graph, quantize.Quantized(o_and_h, scale), integers, scales, bias)
        return graph.op("Gemm", o_and_h, graph.weight(weight.T), bias)

    def advance(self, gates: str, c: str, shortlist: Shortlist) -> str:
        """Output the new state and attention, and return the log-probability of each shortlist token."""
        graph, hidden, network = self._graph, self._hidden, self._model.network
        h, c = lstm_cell(graph, gates, c)
        keys, values = (graph.input(name, graph.float_type, ["source", hidden]) for name in ("keys", "values"))
        attention = graph.op("Softmax", graph.op("Gemm", h, keys, transB=1), axis=1)
        h_uint8, combine = quantize.activation(graph, h) if graph.is_int8 else None, network.decoder.combine.weight
        from_h = quantize.linear(graph, h_uint8, combine) if h_uint8 else graph.linear(h, combine)
        o = real_o = graph.op("Tanh", graph.op("Gemm", attention, values, from_h))

        vocabulary, common, fp32_o = network.vocabulary.weight, torch.tensor(shortlist.common), graph.to_fp32(o)
        mask = graph.input("common_mask", FLOAT, [len(common)])
        if h_uint8:
            o_uint8 = quantize.activation(graph, o)
            columns = quantize.per_channel(graph, quantize.rounded(vocabulary)[common])
            common_logits, o, h = quantize.matmul(graph, o_uint8, *columns, mask), o_uint8.name, h_uint8.name
        else:
            common_logits = graph.op("Gemm", fp32_o, graph.to_fp32(graph.weight(vocabulary[common].T)), mask)
        own_logits = graph.op("Gemm", fp32_o, graph.input("own_rows", FLOAT, ["own", hidden]), transB=1)
        log_probabilities = graph.op("LogSoftmax", graph.op("Concat", common_logits, own_logits, axis=1), axis=1)

        graph.output("next_o_and_h", graph.op("Concat", o, h, axis=1), _state_type(graph), ["beam", 2 * hidden])
        graph.output("next_c", c, graph.float_type, ["beam", hidden])
        graph.output("attention", graph.to_fp32(attention), FLOAT, ["beam", "source"])
        if network.character_decoder:
            graph.output("o", real_o, graph.float_type, ["beam", hidden])
        return log_probabilities

    def output_top_k(self, scores: str, count: str, shape: Axes) -> None:
        best_scores, best_columns = self._graph.ops("TopK", 2, scores, count, axis=1)
        self._graph.output("best_scores", best_scores, FLOAT, shape)
        self._graph.output("best_columns", best_columns, TensorProto.INT64, shape)


def _add_spellings(graph: GraphBuilder, model: Model) -> None:
    if model.tokenizer.speller:
        graph.input("spellings", INT, ["words", "characters"])


def _state_type(graph: GraphBuilder) -> int:
    return TensorProto.UINT8 if graph.is_int8 else graph.float_type
