"""char_decoder_step.onnx: the next character of every word that is being spelled."""

import torch

from edgenmt.export.builder import INT, GraphBuilder
from edgenmt.export.layers import gather_hypotheses, lstm_cell, state_linear
from edgenmt.runtime.bundle import Precision
from edgenmt.toolkit.characters import CharacterDecoder


def char_decoder_step_graph(decoder: CharacterDecoder, precision: Precision) -> bytes:
    graph = GraphBuilder("char_decoder_step", precision)
    hidden, weights = decoder.lstm.hidden_size, decoder.lstm.state_dict()
    characters = graph.input("characters", INT, ["words"])
    parents = graph.input("parents", INT, ["words"])
    # Shaped like the word decoder's `o`, so that spelling starts from that buffer without a copy to the host.
    h, c = (
        gather_hypotheses(graph, graph.input(name, graph.real, ["batch", "beam", hidden]), parents, hidden)
        for name in "hc"
    )
    bias = weights["bias_ih_l0"] + weights["bias_hh_l0"]
    table = torch.addmm(bias, decoder.characters.weight, weights["weight_ih_l0"].T)  # (alphabet, 4 * hidden)
    gates = graph.op(
        "Add", graph.op("Gather", graph.weight(table), characters), state_linear(graph, h, weights["weight_hh_l0"])
    )
    h, c = lstm_cell(graph, gates, c)
    logits = state_linear(graph, h, decoder.projection.weight, decoder.projection.bias + decoder.unwritable_mask())
    best = graph.op("Cast", graph.op("ArgMax", graph.to_fp32(logits), axis=1, keepdims=0), to=INT)

    graph.output("next_characters", best, INT, ["words"])
    graph.output("next_h", graph.unsqueeze(h, 1), graph.real, ["words", 1, hidden])
    graph.output("next_c", graph.unsqueeze(c, 1), graph.real, ["words", 1, hidden])
    return graph.serialize()
