"""char_decoder_step.onnx: the next character of every word that is being spelled."""

import torch

from edgenmt.export.builder import INT, DeclaredGraphBuilder
from edgenmt.export.layers import gather_hypotheses, lstm_cell, state_linear
from edgenmt.runtime.bundle.bundle import Precision
from edgenmt.runtime.bundle.graphs import Graph
from edgenmt.toolkit.model.characters import CharacterDecoder


def char_decoder_step_graph(declared: Graph, decoder: CharacterDecoder, precision: Precision) -> bytes:
    graph = DeclaredGraphBuilder(declared, precision)
    weights = decoder.lstm.state_dict()
    h, c = (gather_hypotheses(graph, state, "parents") for state in ("h", "c"))
    bias = weights["bias_ih_l0"] + weights["bias_hh_l0"]
    table = torch.addmm(bias, decoder.characters.weight, weights["weight_ih_l0"].T)  # (alphabet, 4 * hidden)
    gates = graph.op(
        "Add", graph.op("Gather", graph.weight(table), "characters"), state_linear(graph, h, weights["weight_hh_l0"])
    )
    h, c = lstm_cell(graph, gates, c)
    logits = state_linear(graph, h, decoder.projection.weight, decoder.projection.bias + decoder.unwritable_mask())
    best = graph.op("Cast", graph.op("ArgMax", graph.to_fp32(logits), axis=1, keepdims=0), to=INT)
    graph.set_outputs({"next_characters": best, "next_h": graph.unsqueeze(h, 1), "next_c": graph.unsqueeze(c, 1)})
    return graph.serialize()
