"""encoder.onnx: source tokens to the decoder's memory and first state."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgenmt.export import int8_encoder
from edgenmt.export.builder import INT, GraphBuilder
from edgenmt.export.layers import both_directions, character_cnn, state_linear
from edgenmt.runtime.bundle import Precision
from edgenmt.toolkit.characters import MASKED, CharacterCNN
from edgenmt.toolkit.network import Seq2Seq


def encoder_graph(network: Seq2Seq, precision: Precision) -> bytes:
    graph, encoder = GraphBuilder("encoder", precision), network.encoder
    hidden, extra = encoder.lstm.hidden_size, int8_encoder.EXTRA_UNITS if graph.is_int8 else 0
    width = 2 * (hidden + extra)
    source = graph.input("source", INT, ["batch", "source"])
    lengths = graph.input("lengths", INT, ["batch"])
    embedding = network.source_embedding or network.vocabulary
    spellings = graph.input("spellings", INT, ["words", "characters"]) if isinstance(embedding, CharacterCNN) else ""
    embed, run_lstm = (int8_encoder.embed, int8_encoder.bidirectional_lstm) if graph.is_int8 else (_embed, _lstm)
    embedded = embed(graph, embedding, graph.op("Transpose", source), spellings)  # (source, batch, embedding)
    states, last_h, last_c = run_lstm(graph, encoder.lstm, embedded, lengths)

    def weight_of(layer: nn.Linear) -> Tensor:
        return functional.pad(layer.weight.view(hidden, 2, hidden), (0, extra)).flatten(1)

    states = graph.reshape(graph.op("Transpose", states, perm=[2, 0, 1, 3]), 0, 0, width)  # (batch, source, 2 * hidden)
    memory = state_linear(graph, states, torch.cat([weight_of(encoder.keys), weight_of(encoder.values)]))
    keys, values = graph.ops("Split", 2, memory, axis=2)
    keys = graph.op("Transpose", keys, perm=[0, 2, 1])
    is_real = graph.op("Less", graph.positions(source, 1), graph.reshape(lengths, -1, 1, 1))
    mask = graph.op("Where", is_real, graph.constant(0), graph.constant(MASKED))
    last_h, last_c = (
        graph.reshape(graph.op("Transpose", last, perm=[1, 0, 2]), 0, 1, width) for last in (last_h, last_c)
    )
    h = state_linear(graph, last_h, weight_of(encoder.first_h))
    c = graph.linear(last_c, weight_of(encoder.first_c))
    o = graph.filled_like(h, 0)

    graph.output("keys", keys, graph.real, ["batch", hidden, "source"])
    graph.output("values", values, graph.real, ["batch", "source", hidden])
    graph.output("mask", mask, graph.real, ["batch", 1, "source"])
    for name, state in (("h", h), ("c", c), ("o", o)):
        graph.output(name, state, graph.real, ["batch", 1, hidden])
    return graph.serialize()


def _embed(graph: GraphBuilder, embedding: nn.Embedding | CharacterCNN, ids: str, spellings: str) -> str:
    if isinstance(embedding, CharacterCNN):
        return graph.op("Gather", character_cnn(graph, embedding, spellings), ids)
    return graph.op("Gather", graph.weight(embedding.weight), ids)


def _lstm(graph: GraphBuilder, lstm: nn.LSTM, embedded: str, lengths: str) -> list[str]:
    """Always computed in fp32, since TensorRT rejects an fp16 LSTM with `sequence_lens`. Weights are stored small."""
    biases = torch.cat([both_directions(lstm, "bias_ih"), both_directions(lstm, "bias_hh")], dim=1)
    weights = map(graph.weight, (both_directions(lstm, "weight_ih"), both_directions(lstm, "weight_hh"), biases))
    inputs = map(graph.to_fp32, (embedded, *weights))
    outputs = graph.ops("LSTM", 3, *inputs, lengths, hidden_size=lstm.hidden_size, direction="bidirectional")
    return [graph.to_real(output) for output in outputs]
