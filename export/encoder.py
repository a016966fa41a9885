"""encoder.onnx: source tokens to the decoder's memory and first state."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgenmt.export import int8_encoder
from edgenmt.export.builder import DeclaredGraphBuilder, GraphBuilder
from edgenmt.export.layers import both_directions, character_cnn, state_linear
from edgenmt.runtime.bundle.bundle import Precision
from edgenmt.runtime.bundle.graphs import Graph
from edgenmt.toolkit.model.characters import MASKED, CharacterCNN
from edgenmt.toolkit.model.seq2seq import Seq2Seq


class EncoderParts:
    """What the encoders for a batch and for a lone sentence share."""

    def __init__(self, graph: GraphBuilder, network: Seq2Seq) -> None:
        self._graph, self._encoder = graph, network.encoder
        self._embedding = network.source_embedding or network.vocabulary
        self._size, self._extra = network.encoder_size, int8_encoder.EXTRA_UNITS if graph.is_int8 else 0
        self.width = 2 * (self._size + self._extra)

    def read(self, source: str, lengths: str) -> list[str]:
        """The LSTM's outputs for ids of (source, batch). With no `lengths`, the batch is one sentence."""
        graph = self._graph
        embed, lstm = (int8_encoder.embed, int8_encoder.bidirectional_lstm) if graph.is_int8 else (_embed, _lstm)
        return lstm(graph, self._encoder.lstm, embed(graph, self._embedding, source, "spellings"), lengths)

    def memory(self, states: str) -> list[str]:
        """Keys and values."""
        weight = torch.cat([self._weight_of(self._encoder.keys), self._weight_of(self._encoder.values)])
        return self._graph.ops("Split", 2, state_linear(self._graph, states, weight), axis=-1)

    def first_state(self, last_h: str, last_c: str) -> tuple[str, str]:
        h = state_linear(self._graph, last_h, self._weight_of(self._encoder.first_h))
        return h, self._graph.linear(last_c, self._weight_of(self._encoder.first_c))

    def _weight_of(self, layer: nn.Linear) -> Tensor:
        return functional.pad(layer.weight.view(-1, 2, self._size), (0, self._extra)).flatten(1)


def encoder_graph(declared: Graph, network: Seq2Seq, precision: Precision) -> bytes:
    graph = DeclaredGraphBuilder(declared, precision)
    parts = EncoderParts(graph, network)
    states, last_h, last_c = parts.read(graph.op("Transpose", "source"), "lengths")
    keys, values = parts.memory(graph.reshape(graph.op("Transpose", states, perm=[2, 0, 1, 3]), 0, 0, parts.width))
    keys = graph.op("Transpose", keys, perm=[0, 2, 1])
    is_real = graph.op("Less", graph.positions("source", 1), graph.reshape("lengths", -1, 1, 1))
    mask = graph.op("Where", is_real, graph.constant(0), graph.constant(MASKED))
    h, c = parts.first_state(
        *(graph.reshape(graph.op("Transpose", last, perm=[1, 0, 2]), 0, 1, parts.width) for last in (last_h, last_c))
    )
    graph.set_outputs({"keys": keys, "values": values, "mask": mask, "h": h, "c": c, "o": graph.filled_like(h, 0)})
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
