"""encoder.onnx: source tokens to the decoder's memory and first state."""

import torch
from torch import Tensor, nn

from edgenmt.export.builder import INT, GraphBuilder
from edgenmt.export.layers import character_cnn
from edgenmt.runtime.bundle import Precision
from edgenmt.toolkit.characters import MASKED, CharacterCNN
from edgenmt.toolkit.network import Seq2Seq


def encoder_graph(network: Seq2Seq, precision: Precision) -> bytes:
    graph, encoder = GraphBuilder("encoder", precision), network.encoder
    hidden = encoder.lstm.hidden_size
    source = graph.input("source", INT, ["batch", "source"])
    lengths = graph.input("lengths", INT, ["batch"])
    embedding = network.source_embedding or network.vocabulary
    if isinstance(embedding, CharacterCNN):
        table = character_cnn(graph, embedding, graph.input("spellings", INT, ["words", "characters"]))
    else:
        table = graph.weight(embedding.weight)
    embedded = graph.op("Gather", table, graph.op("Transpose", source))  # (source, batch, embedding)

    states, last_h, last_c = _bidirectional_lstm(graph, encoder.lstm, embedded, lengths)
    states = graph.reshape(graph.op("Transpose", states, perm=[2, 0, 1, 3]), 0, 0, 2 * hidden)  # (batch, source, 2h)
    keys = graph.op("Transpose", graph.linear(states, encoder.keys.weight), perm=[0, 2, 1])
    is_real = graph.op("Less", graph.positions(source, 1), graph.reshape(lengths, -1, 1, 1))
    mask = graph.op("Where", is_real, graph.constant(0), graph.constant(MASKED))
    h, c = (
        graph.linear(graph.reshape(graph.op("Transpose", last, perm=[1, 0, 2]), 0, 1, 2 * hidden), projection.weight)
        for last, projection in ((last_h, encoder.first_h), (last_c, encoder.first_c))
    )
    values, o = graph.linear(states, encoder.values.weight), graph.filled_like(h, 0)

    graph.output("keys", keys, graph.real, ["batch", hidden, "source"])
    graph.output("values", values, graph.real, ["batch", "source", hidden])
    graph.output("mask", mask, graph.real, ["batch", 1, "source"])
    for name, state in (("h", h), ("c", c), ("o", o)):
        graph.output(name, state, graph.real, ["batch", 1, hidden])
    return graph.serialize()


def _bidirectional_lstm(graph: GraphBuilder, lstm: nn.LSTM, embedded: str, lengths: str) -> list[str]:
    """Always computed in fp32, since TensorRT rejects an fp16 LSTM with `sequence_lens`. Weights are stored small."""

    def both_directions(name: str) -> Tensor:
        return torch.stack([_in_onnx_order(getattr(lstm, f"{name}_l0{suffix}")) for suffix in ("", "_reverse")])

    biases = torch.cat([both_directions("bias_ih"), both_directions("bias_hh")], dim=1)
    weights = map(graph.weight, (both_directions("weight_ih"), both_directions("weight_hh"), biases))
    inputs = map(graph.to_fp32, (embedded, *weights))
    outputs = graph.ops("LSTM", 3, *inputs, lengths, hidden_size=lstm.hidden_size, direction="bidirectional")
    return [graph.to_real(output) for output in outputs]


def _in_onnx_order(gates: Tensor) -> Tensor:
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4)
    return torch.cat([input_gate, output_gate, forget_gate, candidate])
