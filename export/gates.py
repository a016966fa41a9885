"""The two shares of the decoder LSTM's gates, (..., 4 * hidden): the previous token's and the state's."""

import numpy as np
import torch
from torch import Tensor

from edgenmt.export import int8
from edgenmt.export.builder import INT, GraphBuilder
from edgenmt.export.layers import character_cnn, character_cnn_scale
from edgenmt.runtime.text.reserved import BOS
from edgenmt.toolkit.characters import CharacterCNN
from edgenmt.toolkit.checkpoint import Model

# The folded table is four times the embeddings' size. Past this many values (64 MB) a small device cannot spare it.
_MAX_FOLDED_VALUES = 1 << 24


class TokenGates:
    def __init__(self, model: Model) -> None:
        embedding = model.network.target_embedding or model.network.vocabulary
        self._layer = model.network.decoder.embedding_gates
        self._cnn = embedding if isinstance(embedding, CharacterCNN) else None
        self._table = _embed_known_words(model, embedding) if isinstance(embedding, CharacterCNN) else embedding.weight
        self._scale = max(int8.scale_of(self._table), character_cnn_scale(self._cnn) if self._cnn else 0)

    def multiply(self, graph: GraphBuilder, tokens: str) -> str:
        """For tokens of the vocabulary."""
        if graph.is_int8:
            stored = graph.constant(int8.to_bytes(self._table, self._scale).numpy(), np.uint8)
        else:
            stored = graph.weight(self._table)
        return self._product(graph, graph.op("Gather", stored, tokens))

    def look_up_or_multiply(self, graph: GraphBuilder, tokens: str) -> str:
        layer = self._layer
        # In int8, a table would take longer to compute than all the rest takes to load.
        if graph.is_int8 or len(self._table) * layer.out_features > _MAX_FOLDED_VALUES:
            return self.multiply(graph, tokens)
        # All its inputs are constants, so it is computed once, at load. A CPU folds constants only in fp32.
        table, weight, bias = (graph.to_fp32(graph.weight(part)) for part in (self._table, layer.weight.T, layer.bias))
        return graph.op("Gather", graph.to_real(graph.op("Add", graph.op("MatMul", table, weight), bias)), tokens)

    def known(self, graph: GraphBuilder, tokens: str) -> str:
        """Safe to look up: a spelled word becomes some token of the vocabulary."""
        return graph.op("Min", tokens, self._last_id(graph)) if self._cnn else tokens

    def with_spelled(self, graph: GraphBuilder, tokens: str, known_gates: str) -> str:
        if not self._cnn:
            return known_gates
        embedded = character_cnn(graph, self._cnn, graph.input("spellings", INT, ["words", "characters"]))
        if graph.is_int8:
            embedded = int8.quantize(graph, embedded, graph.constant(self._scale)).name
        size, zero = (graph.constant(value, np.int32) for value in (len(self._table), 0))
        spelled = graph.op(
            "Gather", self._product(graph, embedded), graph.op("Max", graph.op("Sub", tokens, size), zero)
        )
        is_spelled = graph.unsqueeze(graph.op("Greater", tokens, self._last_id(graph)), -1)
        return graph.op("Where", is_spelled, spelled, known_gates)

    def _last_id(self, graph: GraphBuilder) -> str:
        return graph.constant(len(self._table) - 1, np.int32)

    def _product(self, graph: GraphBuilder, embedded: str) -> str:
        weight, bias = self._layer.weight, self._layer.bias
        if graph.is_int8:
            return int8.linear(graph, int8.Bytes(embedded, graph.constant(self._scale)), weight, bias)
        return graph.linear(embedded, weight, bias)


def state_gates(graph: GraphBuilder, model: Model, o_and_h: str, is_first: str) -> str:
    """Only int8 reads `is_first`."""
    weight = model.network.decoder.state_gates.weight
    if not graph.is_int8:
        return graph.linear(o_and_h, weight)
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
