"""The two shares of the decoder LSTM's gates, (..., 4 * hidden): the previous token's and the state's."""

import numpy as np
import torch
from torch import Tensor

from edgenmt.export import quantize as int8
from edgenmt.export.builder import GraphBuilder
from edgenmt.export.layers import character_cnn, character_cnn_scale, token_table
from edgenmt.runtime.text.reserved import BOS
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.model.characters import CharacterCNN


class TokenGates:
    def __init__(self, model: Model) -> None:
        embedding = model.network.target_embedding or model.network.vocabulary
        self._layer = model.network.decoder.embedding_gates
        self._cnn = embedding if isinstance(embedding, CharacterCNN) else None
        self._table = _embed_known_words(model, embedding) if isinstance(embedding, CharacterCNN) else embedding.weight
        self._scale = max(int8.scale_of(self._table), character_cnn_scale(self._cnn) if self._cnn else 0)

    def multiply(self, graph: GraphBuilder, tokens: str) -> str:
        """The gates' share of tokens of the vocabulary."""
        return self._product(graph, self._embed_known(graph, tokens))

    def embed_and_multiply(self, graph: GraphBuilder, tokens: str) -> str:
        """The gates' share of any tokens, spelled words included.

        The lookup must come first: TensorRT does not fold a matmul of constants, and would multiply the whole
        embedding table at every step.
        """
        embedded = self._embed_known(graph, self.known(graph, tokens))
        if self._cnn:
            embedded = self._select(graph, tokens, self._embed_spelled(graph, self._cnn), embedded)
        return self._product(graph, embedded)

    def known(self, graph: GraphBuilder, tokens: str) -> str:
        """Safe to look up: a spelled word becomes some token of the vocabulary."""
        return graph.op("Min", tokens, self._last_id(graph)) if self._cnn else tokens

    def with_spelled(self, graph: GraphBuilder, tokens: str, known_gates: str) -> str:
        """Complete gates that were looked up in a table with those of the spelled words."""
        if not self._cnn:
            return known_gates
        return self._select(graph, tokens, self._product(graph, self._embed_spelled(graph, self._cnn)), known_gates)

    def _embed_known(self, graph: GraphBuilder, tokens: str) -> str:
        if graph.is_int8:
            return graph.op("Gather", graph.constant(int8.to_bytes(self._table, self._scale).numpy(), np.uint8), tokens)
        return graph.op("Gather", token_table(graph, self._table), tokens)

    def _embed_spelled(self, graph: GraphBuilder, cnn: CharacterCNN) -> str:
        embedded = character_cnn(graph, cnn, "spellings")  # (words, embedding)
        return int8.quantize(graph, embedded, graph.constant(self._scale)).name if graph.is_int8 else embedded

    def _select(self, graph: GraphBuilder, tokens: str, of_spellings: str, of_known: str) -> str:
        """For each token its row of `of_spellings` if it is a spelled word, and else its value in `of_known`."""
        size, zero = (graph.constant(value, np.int32) for value in (len(self._table), 0))
        spelled = graph.op("Gather", of_spellings, graph.op("Max", graph.op("Sub", tokens, size), zero))
        is_spelled = graph.unsqueeze(graph.op("Greater", tokens, self._last_id(graph)), -1)
        return graph.op("Where", is_spelled, spelled, of_known)

    def _last_id(self, graph: GraphBuilder) -> str:
        return graph.constant(len(self._table) - 1, np.int32)

    def _product(self, graph: GraphBuilder, embedded: str) -> str:
        weight, bias = self._layer.weight, self._layer.bias
        if graph.is_int8:
            return int8.linear(graph, int8.Bytes(embedded, graph.constant(self._scale)), weight, bias)
        return graph.linear(embedded, weight, bias)


def state_gates(graph: GraphBuilder, model: Model, o_and_h: str, tokens: str) -> str:
    """The state's share of the gates. In int8, the first step, whose `tokens` are all BOS, has a wider scale."""
    weight = model.network.decoder.state_gates.weight
    if not graph.is_int8:
        return graph.linear(o_and_h, weight)
    is_first = graph.op("Equal", graph.op("ReduceMax", tokens, keepdims=0), graph.constant(BOS, np.int32))
    scale = graph.op("Where", is_first, graph.constant(first_state_scale(model)), graph.constant(int8.UNIT_SCALE))
    return int8.linear(graph, int8.quantize(graph, o_and_h, scale), weight)


def first_state_scale(model: Model) -> float:
    """The first `h` is a projection with no tanh. Sentences stay within twice the longest row of its matrix."""
    return int8.UNIT_SCALE * max(1.0, 2 * float(model.network.encoder.first_h.weight.norm(dim=1).max()))


def _embed_known_words(model: Model, cnn: CharacterCNN) -> Tensor:
    assert model.tokenizer.speller
    words = ["" if index == BOS else word for index, word in enumerate(model.tokenizer.target.tokens)]
    spellings = torch.from_numpy(model.tokenizer.speller.target.spell(words)).long()
    return torch.cat([cnn(chunk) for chunk in torch.split(spellings, 1024)])
