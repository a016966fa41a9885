"""The decoder's graphs: one step of every hypothesis, from reordering the state to choosing the best candidates.

`_advance` is the step's arithmetic. The ordinary step then scores the whole vocabulary, and the CPU's a shortlist.
"""

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor

from edgenmt.export import quantize as int8
from edgenmt.export.builder import INT, DeclaredGraphBuilder, GraphBuilder
from edgenmt.export.layers import (
    ROW_MULTIPLE,
    character_cnn,
    character_cnn_scale,
    gather_hypotheses,
    lstm_cell,
    state_linear,
    token_table,
)
from edgenmt.runtime.bundle.bundle import Precision
from edgenmt.runtime.bundle.graphs import BANNED, Graph, Role
from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.runtime.text.reserved import BOS
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.model.characters import CharacterCNN, CharacterDecoder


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


def decoder_step_graph(declared: Graph, model: Model, token_gates: TokenGates, precision: Precision) -> GraphBuilder:
    """The step that scores the whole vocabulary, which every backend runs."""
    graph = DeclaredGraphBuilder(declared, precision)
    outputs = _advance(graph, model, token_gates.embed_and_multiply(graph, "tokens"))
    # Near 50, fp16 values are 0.03 apart, which is too coarse to rank hypotheses.
    logits = graph.to_fp32(_vocabulary_logits(graph, outputs["next_o"], model.network.vocabulary.weight))
    # WebGPU has no LogSoftmax and would send every logit to the host. The best token's probability gives the same
    # normaliser, and cannot underflow.
    best_probability = graph.op("ReduceMax", graph.op("Softmax", logits, axis=2), axes=[2])
    normaliser = graph.op("Sub", graph.op("ReduceMax", logits, axes=[2]), graph.op("Log", best_probability))
    allowed = graph.op("ScatterElements", logits, "banned", graph.filled_like("banned", BANNED, np.float32), axis=2)
    offsets = graph.op("Sub", graph.unsqueeze("scores", 2), normaliser)
    outputs["best_scores"], outputs["best_ids"] = _top_k(graph, allowed, offsets)
    graph.set_outputs(outputs)
    return graph


def shortlist_step_graph(
    declared: Graph, model: Model, token_gates: TokenGates, shortlist: Shortlist, precision: Precision
) -> GraphBuilder:
    """The CPU's step that scores a shortlist. Its columns are the common tokens, then each sentence's own."""
    graph = DeclaredGraphBuilder(declared, precision)
    known_gates = graph.op("Gather", "token_gates", token_gates.known(graph, "tokens"))
    outputs = _advance(graph, model, token_gates.with_spelled(graph, "tokens", known_gates))
    logits = _shortlist_logits(graph, outputs["next_o"], model.network.vocabulary.weight, shortlist)
    log_probabilities = graph.op("LogSoftmax", graph.op("Add", logits, "column_mask"), axis=2)
    outputs["best_scores"], outputs["best_columns"] = _top_k(graph, log_probabilities, graph.unsqueeze("scores", 2))
    graph.set_outputs(outputs)
    return graph


def token_rows_graph(declared: Graph, model: Model, token_gates: TokenGates, precision: Precision) -> GraphBuilder:
    """What the shortlist's step needs of each token: its share of the gates, and its row of the output matrix."""
    graph, vocabulary = DeclaredGraphBuilder(declared, precision), model.network.vocabulary.weight
    if graph.is_int8:
        stored = int8.table(graph, vocabulary)
        rows = int8.dequantize(graph, stored._replace(name=graph.op("Gather", stored.name, "tokens")))
    else:
        rows = graph.to_fp32(graph.op("Gather", token_table(graph, vocabulary), "tokens"))
    graph.set_outputs({"gates": token_gates.multiply(graph, "tokens"), "rows": rows})
    return graph


def _advance(graph: DeclaredGraphBuilder, model: Model, from_token: str) -> dict[str, str]:
    """The next state and the attention, by output name. `from_token` is the previous token's share of the gates."""
    state = _reordered_state(graph)  # each (batch, beam, hidden)
    from_state = state_gates(graph, model, graph.op("Concat", state["o"], state["h"], axis=2), "tokens")
    h, c = lstm_cell(graph, graph.op("Add", from_token, from_state), state["c"])
    # The beam is an axis of the matmul, so all hypotheses of a sentence share one copy of its memory.
    attention = graph.op("Softmax", graph.op("Add", graph.op("MatMul", h, "keys"), "mask"), axis=2)
    context = graph.op("MatMul", attention, "values")
    o = graph.op("Tanh", graph.op("Add", context, state_linear(graph, h, model.network.decoder.combine.weight)))
    attention = graph.to_fp32(attention)  # (batch, beam, source)
    attended = graph.op("Cast", graph.op("ArgMax", attention, axis=2, keepdims=0), to=INT)
    return {"next_h": h, "next_c": c, "next_o": o, "attention": attention, "attended": attended}


def _reordered_state(graph: DeclaredGraphBuilder) -> dict[str, str]:
    """Every state input, with each hypothesis's parent in its slot."""
    previous_beam = graph.op("Cast", graph.size("h", 1), to=INT)
    first_rows = graph.op("Mul", graph.positions("parents", 0), previous_beam)
    rows = graph.op("Add", "parents", graph.unsqueeze(first_rows, 1))
    return {tensor.name: gather_hypotheses(graph, tensor.name, rows) for tensor in graph.declared.inputs_of(Role.STATE)}


def _vocabulary_logits(graph: GraphBuilder, o: str, vocabulary: Tensor) -> str:
    """(batch, beam, vocabulary). The matrix is stored once for `subword`, which also embeds with it."""
    if graph.is_int8:
        # ONNX Runtime folds this into a matrix with a scale for each token when it loads the graph.
        stored = int8.table(graph, vocabulary)
        scales = graph.constant(int8.channel_scales(int8.as_stored(vocabulary)).numpy())
        columns = graph.op("Transpose", graph.op("Div", int8.dequantize(graph, stored), graph.unsqueeze(scales, 1)))
        integers = graph.op("QuantizeLinear", columns, graph.constant(1), graph.constant(0, np.int8))
        return int8.product(graph, int8.quantize(graph, o), integers, scales)
    # Gemm reads the matrix as it is stored. A GPU would keep a cast or transposed one as a second copy.
    logits = graph.op("Gemm", graph.op("Flatten", o, axis=2), token_table(graph, vocabulary), transB=1)
    if len(vocabulary) % ROW_MULTIPLE:
        logits = graph.op("Slice", logits, graph.integers(0), graph.integers(len(vocabulary)), graph.integers(1))
    shape = graph.op("Concat", graph.op("Shape", "tokens"), graph.integers(len(vocabulary)), axis=0)
    return graph.op("Reshape", logits, shape)


def _shortlist_logits(graph: GraphBuilder, o: str, vocabulary: Tensor, shortlist: Shortlist) -> str:
    """(batch, beam, columns), in fp32."""
    common, fp32_o = torch.tensor(shortlist.common), graph.to_fp32(o)
    if graph.is_int8:
        common_logits = int8.linear(graph, int8.quantize(graph, o), int8.as_stored(vocabulary)[common])
    else:
        common_logits = graph.op("MatMul", fp32_o, graph.to_fp32(graph.weight(vocabulary[common].T)))
    own_logits = graph.op("MatMul", fp32_o, graph.op("Transpose", "own_rows", perm=[0, 2, 1]))  # fused at load
    return graph.op("Concat", common_logits, own_logits, axis=2)


def _top_k(graph: GraphBuilder, scores: str, offsets: str) -> tuple[str, str]:
    """Each sentence's best `count` sums of (batch, beam, columns) and (batch, beam, 1), and their flat indexes."""
    totals = graph.reshape(graph.op("Add", scores, offsets), 0, -1)
    best, indexes = graph.ops("TopK", 2, totals, graph.op("Cast", "count", to=TensorProto.INT64), axis=1)
    return best, graph.op("Cast", indexes, to=INT)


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
