"""Writes the decoder's ONNX graphs: one step of every hypothesis, from reordering the state to the top-k.

`_decoder_step` is the step's arithmetic. The ordinary step then scores the whole vocabulary, and the CPU's step only a
shortlist.
"""

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor

from edgenmt.export import quantize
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
from edgenmt.runtime.bundle.graphs import BANNED, Role
from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.runtime.text.reserved import BOS
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.model.characters import CharacterCNN, CharacterDecoder


class TokenGates:
    """Writes the term that the previous token adds to the decoder LSTM's gates: its embedding times a weight matrix.

    A `char` model can also read a word outside its vocabulary. Such a spelled word has an id past the vocabulary's
    last, and is embedded by the character CNN.
    """

    def __init__(self, model: Model) -> None:
        embedding = model.network.target_embedding or model.network.vocabulary
        self._layer = model.network.decoder.embedding_gates
        self._cnn = embedding if isinstance(embedding, CharacterCNN) else None
        self._table = _embed_known_words(model, embedding) if isinstance(embedding, CharacterCNN) else embedding.weight
        self._scale = max(quantize.scale_of(self._table), character_cnn_scale(self._cnn) if self._cnn else 0)

    def of_vocabulary(self, graph: GraphBuilder, tokens: str) -> str:
        """Return the term of the LSTM's gates for token ids that are all in the vocabulary."""
        return self._matmul(graph, self._embed_known(graph, tokens))

    def of_any_token(self, graph: GraphBuilder, tokens: str) -> str:
        """Return the term of the LSTM's gates for any token ids, those of spelled words included.

        The embedding lookup must come first: TensorRT does not fold a matmul of constants, and would multiply the whole
        embedding table at every step.
        """
        embedded = self._embed_known(graph, self.clamp_to_vocabulary(graph, tokens))
        if self._cnn:
            embedded = self._select(graph, tokens, self._embed_spelled(graph, self._cnn), embedded)
        return self._matmul(graph, embedded)

    def clamp_to_vocabulary(self, graph: GraphBuilder, tokens: str) -> str:
        """Make token ids safe for a table lookup, by clamping those of spelled words to the vocabulary's last id."""
        return graph.op("Min", tokens, self._last_id(graph)) if self._cnn else tokens

    def with_spelled(self, graph: GraphBuilder, tokens: str, known_gates: str) -> str:
        """Correct `known_gates`, which were looked up by token id, at the tokens that are spelled words."""
        if not self._cnn:
            return known_gates
        return self._select(graph, tokens, self._matmul(graph, self._embed_spelled(graph, self._cnn)), known_gates)

    def _embed_known(self, graph: GraphBuilder, tokens: str) -> str:
        if graph.is_int8:
            return graph.op("Gather", quantize.table(graph, self._table, "target", self._scale).name, tokens)
        return graph.op("Gather", token_table(graph, self._table), tokens)

    def _embed_spelled(self, graph: GraphBuilder, cnn: CharacterCNN) -> str:
        embedded = character_cnn(graph, cnn, "target")  # (words, embedding)
        return quantize.activation(graph, embedded, graph.constant(self._scale)).name if graph.is_int8 else embedded

    def _select(self, graph: GraphBuilder, tokens: str, of_spellings: str, of_known: str) -> str:
        """Pick, for each token, its row of `of_spellings` if it is a spelled word, and else its value in `of_known`."""
        size, zero = (graph.constant(value, np.int32) for value in (len(self._table), 0))
        spelled = graph.op("Gather", of_spellings, graph.op("Max", graph.op("Sub", tokens, size), zero))
        is_spelled = graph.unsqueeze(graph.op("Greater", tokens, self._last_id(graph)), -1)
        return graph.op("Where", is_spelled, spelled, of_known)

    def _last_id(self, graph: GraphBuilder) -> str:
        return graph.constant(len(self._table) - 1, np.int32)

    def _matmul(self, graph: GraphBuilder, embedded: str) -> str:
        weight, bias = self._layer.weight, self._layer.bias
        if graph.is_int8:
            return quantize.linear(
                graph, quantize.Quantized(embedded, graph.constant(self._scale)), weight, bias, name="token_gates"
            )
        return graph.linear(embedded, weight, bias)


def state_gates(graph: GraphBuilder, model: Model, o_and_h: str, tokens: str) -> str:
    """Return the term that the previous attentional vector `o` and hidden state `h` add to the decoder LSTM's gates.

    In int8, the first step needs a wider quantisation scale. It is recognised by its `tokens`, which are all BOS.
    """
    weight = model.network.decoder.state_gates.weight
    if not graph.is_int8:
        return graph.linear(o_and_h, weight)
    is_first = graph.op("Equal", graph.op("ReduceMax", tokens, keepdims=0), graph.constant(BOS, np.int32))
    first_scale = graph.constant(first_state_scale(model), name="first_h.scale")
    scale = graph.op("Where", is_first, first_scale, graph.constant(quantize.UNIT_SCALE))
    return quantize.linear(graph, quantize.activation(graph, o_and_h, scale), weight, name="state_gates")


def first_state_scale(model: Model) -> float:
    """Return the int8 scale of the decoder's first hidden state, which no tanh bounds to [-1, 1].

    It is a linear projection, whose values stay within twice the norm of the matrix's longest row.
    """
    return quantize.UNIT_SCALE * max(1.0, 2 * float(model.network.encoder.first_h.weight.norm(dim=1).max()))


def _embed_known_words(model: Model, cnn: CharacterCNN) -> Tensor:
    """Precompute the character CNN's embedding of every word in the target vocabulary."""
    assert model.tokenizer.speller
    words = ["" if index == BOS else word for index, word in enumerate(model.tokenizer.target.tokens)]
    spellings = torch.from_numpy(model.tokenizer.speller.target.spell(words)).long()
    return torch.cat([cnn(chunk) for chunk in torch.split(spellings, 1024)])


def decoder_step_graph(graph: DeclaredGraphBuilder, model: Model, token_gates: TokenGates) -> bytes:
    """Build decoder_step.onnx, which scores the whole vocabulary and which every backend runs."""
    outputs = _decoder_step(graph, model, token_gates.of_any_token(graph, "tokens"))
    # Near 50, fp16 values are 0.03 apart, which is too coarse to rank hypotheses.
    logits = graph.to_fp32(_vocabulary_logits(graph, outputs["next_o"], model.network.vocabulary.weight))
    # WebGPU has no LogSoftmax and would send every logit to the host. The best token's probability gives the same
    # normaliser, and cannot underflow.
    best_probability = graph.op("ReduceMax", graph.op("Softmax", logits, axis=2), axes=[2])
    normaliser = graph.op("Sub", graph.op("ReduceMax", logits, axes=[2]), graph.op("Log", best_probability))
    allowed = graph.op("ScatterElements", logits, "banned", graph.filled_like("banned", BANNED, np.float32), axis=2)
    offsets = graph.op("Sub", graph.unsqueeze("scores", 2), normaliser)
    outputs["best_scores"], outputs["best_ids"] = _top_k(graph, allowed, offsets)
    outputs["banned_scores"] = graph.op("Add", graph.op("GatherElements", logits, "banned", axis=2), offsets)
    graph.set_outputs(outputs)
    return graph.serialize()


def shortlist_step_graph(
    graph: DeclaredGraphBuilder, model: Model, token_gates: TokenGates, shortlist: Shortlist
) -> bytes:
    """Build the CPU's decoder step, which scores only the shortlist: the common tokens, then each sentence's own."""
    known_gates = graph.op("Gather", "token_gates", token_gates.clamp_to_vocabulary(graph, "tokens"))
    outputs = _decoder_step(graph, model, token_gates.with_spelled(graph, "tokens", known_gates))
    logits = _shortlist_logits(graph, outputs["next_o"], model.network.vocabulary.weight, shortlist)
    log_probabilities = graph.op("LogSoftmax", graph.op("Add", logits, "column_mask"), axis=2)
    outputs["best_scores"], outputs["best_columns"] = _top_k(graph, log_probabilities, graph.unsqueeze("scores", 2))
    graph.set_outputs(outputs)
    return graph.serialize()


def token_rows_graph(graph: DeclaredGraphBuilder, model: Model, token_gates: TokenGates) -> bytes:
    """Build the graph that computes, for the shortlist's step, each token's LSTM gates and output weights."""
    vocabulary = model.network.vocabulary.weight
    if graph.is_int8:
        stored = quantize.table(graph, vocabulary, "output")
        rows = quantize.dequantize(graph, stored._replace(name=graph.op("Gather", stored.name, "tokens")))
    else:
        rows = graph.to_fp32(graph.op("Gather", token_table(graph, vocabulary), "tokens"))
    graph.set_outputs({"gates": token_gates.of_vocabulary(graph, "tokens"), "rows": rows})
    return graph.serialize()


def _decoder_step(graph: DeclaredGraphBuilder, model: Model, token_term: str) -> dict[str, str]:
    """Add the LSTM cell and attention of one decoder step, and return the new state and attention by output name.

    `token_term` is what the previous token adds to the LSTM's gates.
    """
    state = _reordered_state(graph)  # each (batch, beam, hidden)
    state_term = state_gates(graph, model, graph.op("Concat", state["o"], state["h"], axis=2), "tokens")
    h, c = lstm_cell(graph, graph.op("Add", token_term, state_term), state["c"])
    # The beam is an axis of the matmul, so all hypotheses of a sentence share one copy of its memory.
    attention = graph.op("Softmax", graph.op("Add", graph.op("MatMul", h, "keys"), "mask"), axis=2)
    context = graph.op("MatMul", attention, "values")
    from_h = state_linear(graph, h, model.network.decoder.combine.weight, name="combine")
    o = graph.op("Tanh", graph.op("Add", context, from_h))
    attention = graph.to_fp32(attention)  # (batch, beam, source)
    attended = graph.op("Cast", graph.op("ArgMax", attention, axis=2, keepdims=0), to=INT)
    return {"next_h": h, "next_c": c, "next_o": o, "attention": attention, "attended": attended}


def _reordered_state(graph: DeclaredGraphBuilder) -> dict[str, str]:
    """Reorder the decoder's state inputs for beam search, so that each hypothesis gets the state of its parent."""
    previous_beam = graph.op("Cast", graph.size("h", 1), to=INT)
    first_rows = graph.op("Mul", graph.positions("parents", 0), previous_beam)
    rows = graph.op("Add", "parents", graph.unsqueeze(first_rows, 1))
    return {tensor.name: gather_hypotheses(graph, tensor.name, rows) for tensor in graph.declared.inputs_of(Role.STATE)}


def _vocabulary_logits(graph: GraphBuilder, o: str, vocabulary: Tensor) -> str:
    """Return the logits of the whole vocabulary, as (batch, beam, vocabulary)."""
    if graph.is_int8:
        return _int8_logits(graph, o, vocabulary)
    # Gemm reads the matrix as it is stored. A GPU would keep a cast or transposed one as a second copy.
    logits = graph.op("Gemm", graph.op("Flatten", o, axis=2), token_table(graph, vocabulary), transB=1)
    if len(vocabulary) % ROW_MULTIPLE:
        logits = graph.op("Slice", logits, graph.integers(0), graph.integers(len(vocabulary)), graph.integers(1))
    shape = graph.op("Concat", graph.op("Shape", "tokens"), graph.integers(len(vocabulary)), axis=0)
    return graph.op("Reshape", logits, shape)


def _shortlist_logits(graph: GraphBuilder, o: str, vocabulary: Tensor, shortlist: Shortlist) -> str:
    """Return the shortlist's logits in fp32, as (batch, beam, common tokens + the sentence's own)."""
    fp32_o = graph.to_fp32(o)
    if graph.is_int8:
        common_logits = _int8_logits(graph, o, vocabulary, shortlist.common)
    else:  # ONNX Runtime gathers the rows when it loads the graph
        rows = graph.op("Gather", token_table(graph, vocabulary), graph.constant(shortlist.common, np.int32))
        common_logits = graph.op("MatMul", fp32_o, graph.op("Transpose", graph.to_fp32(rows)))
    own_logits = graph.op("MatMul", fp32_o, graph.op("Transpose", "own_rows", perm=[0, 2, 1]))  # fused at load
    return graph.op("Concat", common_logits, own_logits, axis=2)


def _int8_logits(graph: GraphBuilder, o: str, vocabulary: Tensor, tokens: list[int] | None = None) -> str:
    """Return the logits of these tokens, or of all. When it loads the graph, ONNX Runtime folds their matrix."""
    stored = quantize.table(graph, vocabulary, "output")
    rows = quantize.rounded(vocabulary)
    if tokens:
        stored = stored._replace(name=graph.op("Gather", stored.name, graph.constant(tokens, np.int32)))
        rows = rows[tokens]
    scales = graph.constant(quantize.channel_scales(rows).numpy())
    columns = graph.op("Transpose", graph.op("Div", quantize.dequantize(graph, stored), graph.unsqueeze(scales, 1)))
    integers = graph.op("QuantizeLinear", columns, graph.constant(1), graph.constant(0, np.int8))
    return quantize.matmul(graph, quantize.activation(graph, o), integers, scales)


def _top_k(graph: GraphBuilder, scores: str, offsets: str) -> tuple[str, str]:
    """Return each sentence's best `count` values of `scores + offsets`, and their flat indices into (beam, columns).

    `scores` is (batch, beam, columns), and `offsets` is (batch, beam, 1).
    """
    totals = graph.reshape(graph.op("Add", scores, offsets), 0, -1)
    best, indexes = graph.ops("TopK", 2, totals, graph.op("Cast", "count", to=TensorProto.INT64), axis=1)
    return best, graph.op("Cast", indexes, to=INT)


def char_decoder_step_graph(graph: DeclaredGraphBuilder, decoder: CharacterDecoder) -> bytes:
    """Build char_decoder_step.onnx, which greedily picks the next character of each word that is being spelled."""
    weights = decoder.lstm.state_dict()
    h, c = (gather_hypotheses(graph, state, "parents") for state in ("h", "c"))
    bias = weights["bias_ih_l0"] + weights["bias_hh_l0"]
    table = torch.addmm(bias, decoder.characters.weight, weights["weight_ih_l0"].T)  # (alphabet, 4 * hidden)
    character_term = graph.op("Gather", graph.weight(table, "character_gates"), "characters")
    state_term = state_linear(graph, h, weights["weight_hh_l0"], name="character_recurrent")
    h, c = lstm_cell(graph, graph.op("Add", character_term, state_term), c)
    output_bias = decoder.projection.bias + decoder.unwritable_mask()
    logits = state_linear(graph, h, decoder.projection.weight, output_bias, name="character_logits")
    best = graph.op("Cast", graph.op("ArgMax", graph.to_fp32(logits), axis=1, keepdims=0), to=INT)
    graph.set_outputs({"next_characters": best, "next_h": graph.unsqueeze(h, 1), "next_c": graph.unsqueeze(c, 1)})
    return graph.serialize()
