"""The LSTM encoder-decoder with attention that all three architectures share. docs/models.md has its equations."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.toolkit.data.batching import Batch, Tokens
from edgenmt.toolkit.model.characters import MASKED, CharacterCNN, CharacterDecoder, lstm_precision
from edgenmt.toolkit.model.unrolled import UnrolledDecoder, pad_to_block

_INITIAL_RANGE = 0.1
# With small character embeddings all words start out alike, and `char` takes many epochs to begin reading the source.
_INITIAL_CHARACTER_RANGE = 1.0
# A narrow model with a small W_vocab can reach large logits only by saturating `o`, and then it stops learning.
_INITIAL_LOGIT_RANGE = 256 * _INITIAL_RANGE
# An embedding must be small to serve as W_vocab too, so the weights that read it start large to make up for that.
_EMBEDDING_READERS = ("encoder.lstm.weight_ih", "decoder.embedding_gates.weight")
_READ_EMBEDDING_RANGE = 0.4
# Attention is not scaled. With larger keys it turns sharp before it has learnt where to look.
_KEY_SCALE = 0.3
# On a CPU, only unpadded input reaches the fused LSTM kernel. Up to this many lengths, a call for each is faster.
_MAX_LSTM_CALLS = 4
# A CPU compiles a matmul kernel for each new shape, so sentences leave the decoder's batch in groups of this many.
_ROW_MULTIPLE = 4


class Memory(NamedTuple):
    """The encoded source sentences that the decoder attends to."""

    keys: Tensor  # (batch, source, hidden)
    values: Tensor  # (batch, source, hidden), already multiplied by their part of W_u
    mask: Tensor  # (batch, source), 0 or MASKED


class State(NamedTuple):
    """The decoder's state: the LSTM's `h` and `c`, and the previous output `o`. Each is (batch, hidden)."""

    h: Tensor
    c: Tensor
    o: Tensor


def dropout_mask(like: Tensor, shape: Sequence[int], rate: float) -> Tensor:
    """Return a mask that is 0 at this rate and has mean 1. Four entries share a random number, which is the cost."""
    if not rate:
        return like.new_ones(()).expand(*shape)
    count = math.prod(shape)
    bits = torch.empty((count + 3) // 4, dtype=torch.int64, device=like.device).random_(-(2**63), None)
    kept = bits.view(torch.int16)[:count].view(*shape) >= int(rate * 2**16) - 2**15
    return kept.to(like.dtype).div_(1 - rate)


class Encoder(nn.Module):
    """A bidirectional LSTM that turns source embeddings into attention memory and the decoder's first state."""

    def __init__(self, embedding_size: int, encoder_size: int, hidden_size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(embedding_size, encoder_size, batch_first=True, bidirectional=True)
        self.first_h = nn.Linear(2 * encoder_size, hidden_size, bias=False)
        self.first_c = nn.Linear(2 * encoder_size, hidden_size, bias=False)
        self.keys = nn.Linear(2 * encoder_size, hidden_size, bias=False)
        self.values = nn.Linear(2 * encoder_size, hidden_size, bias=False)

    def forward(self, embedded: Tensor, lengths: Tensor) -> tuple[Memory, State]:
        padding = torch.arange(embedded.shape[1]) >= lengths.unsqueeze(1)  # (batch, source)
        dtype = self.keys.weight.dtype
        states, h, c = self._run_lstm(embedded.to(dtype), lengths)
        mask = padding.to(states.device, dtype) * MASKED
        rows = pad_to_block(states.flatten(0, 1))
        keys, values = (layer(rows)[: mask.numel()].view(*mask.shape, -1) for layer in (self.keys, self.values))
        memory = Memory(keys.to(dtype), values.to(dtype), mask)
        h, c = self.first_h(torch.cat(h.unbind(), dim=1)), self.first_c(torch.cat(c.unbind(), dim=1))
        return memory, State(h.to(dtype), c.to(dtype), torch.zeros_like(h, dtype=dtype))

    def _run_lstm(self, embedded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the states (batch, source, 2 * encoder), and each direction's last `h` and `c` (2, batch, encoder)."""
        run_lengths, run_sizes = (part.tolist() for part in torch.unique_consecutive(lengths, return_counts=True))
        if len(run_lengths) > (1 if embedded.is_cuda else _MAX_LSTM_CALLS):
            packed = pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False)
            with torch.autocast(embedded.device.type, enabled=False):
                packed, (h, c) = self.lstm(packed)
            return pad_packed_sequence(packed, batch_first=True)[0], h, c
        with lstm_precision(embedded):
            groups = zip(torch.split(embedded, run_sizes), run_lengths, strict=True)
            runs = [self.lstm(rows[:, :length]) for rows, length in groups]
        padded = [functional.pad(states, (0, 0, 0, embedded.shape[1] - states.shape[1])) for states, _ in runs]
        h, c = (torch.cat([last[part] for _, last in runs], dim=1) for part in (0, 1))
        return torch.cat(padded), h, c


class Decoder(nn.Module):
    """An LSTM cell with attention and input feeding. Gates are in PyTorch's order: input, forget, cell, output."""

    def __init__(self, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        # The embedding's share of the gates needs no state, so it is one matmul outside the time loop.
        self.embedding_gates = nn.Linear(embedding_size, 4 * hidden_size)
        self.state_gates = nn.Linear(2 * hidden_size, 4 * hidden_size, bias=False)  # reads [o; h]
        self.combine = nn.Linear(hidden_size, hidden_size, bias=False)  # h's part of W_u

    def forward(self, embedded: Tensor, lengths: Tensor, memory: Memory, state: State, dropout: float) -> Tensor:
        """Return `o` at every target position, (batch, target, hidden). Values past a sentence's end mean nothing."""
        sentences, longest, _ = embedded.shape
        lengths, order = lengths.sort(descending=True, stable=True)
        running = (lengths > torch.arange(longest).unsqueeze(1)).sum(dim=1)  # (target,)
        batch_sizes = (-(-running // _ROW_MULTIPLE) * _ROW_MULTIPLE).clamp(max=sentences)
        steps, rows = (torch.arange(sentences) < batch_sizes.unsqueeze(1)).nonzero().unbind(dim=1)
        positions = (order[rows] * longest + steps).to(embedded.device)  # of the packed rows, in the padded batch
        gates = self.embedding_gates(embedded.flatten(0, 1).index_select(0, pad_to_block(positions)))
        order = order.to(embedded.device)
        keys, values, mask, h, c = (part.index_select(0, order) for part in (*memory, state.h, state.c))
        keep = dropout_mask(h, (len(positions), h.shape[1]), dropout)
        weights = self.state_gates.weight, self.combine.weight
        with torch.autocast(embedded.device.type, enabled=False):
            packed: Tensor = UnrolledDecoder.apply(  # type: ignore[no-untyped-call]
                gates, keys, values, h, c, *weights, mask, keep, batch_sizes.tolist()
            )
        padded = packed.new_zeros(sentences * longest, h.shape[1]).index_copy_(0, positions, packed)
        return padded.view(sentences, longest, -1)

    def step(self, embedding_gates: Tensor, memory: Memory, state: State) -> tuple[State, Tensor]:
        """Advance by one target token. Return the new state and the attention weights."""
        gates = embedding_gates + self.state_gates(torch.cat([state.o, state.h], dim=1))
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
        c = forget_gate.sigmoid() * state.c + input_gate.sigmoid() * candidate.tanh()
        h = output_gate.sigmoid() * c.tanh()
        attention = ((memory.keys * h.unsqueeze(1)).sum(dim=2) + memory.mask).softmax(dim=1)  # (batch, source)
        context = (attention.unsqueeze(2) * memory.values).sum(dim=1)
        return State(h, c, (context + self.combine(h)).tanh()), attention


class Seq2Seq(nn.Module):
    """The whole translation network: embeddings for the tokeniser's architecture, encoder, decoder and output layer."""

    def __init__(
        self, tokenizer: Tokenizer, embedding_size: int, encoder_size: int, hidden_size: int, plain_init: bool = False
    ) -> None:
        """`encoder_size` is each direction's width. `plain_init` draws every weight from one range, as CS224n does."""
        super().__init__()
        self._architecture = tokenizer.architecture
        self.encoder = Encoder(embedding_size, encoder_size, hidden_size)
        self.decoder = Decoder(embedding_size, hidden_size)
        self.vocabulary = nn.Embedding(len(tokenizer.target.tokens), hidden_size)  # W_vocab
        self._dropout = 0.0
        # `subword` has neither: it embeds both languages with `vocabulary`.
        self.source_embedding: nn.Embedding | CharacterCNN | None = None
        self.target_embedding: nn.Embedding | CharacterCNN | None = None
        self.character_decoder: CharacterDecoder | None = None
        if tokenizer.speller:
            self.source_embedding = CharacterCNN(len(tokenizer.speller.source.tokens), embedding_size)
            self.target_embedding = CharacterCNN(len(tokenizer.speller.target.tokens), embedding_size)
            self.character_decoder = CharacterDecoder(len(tokenizer.speller.target.tokens), hidden_size)
        elif tokenizer.architecture == "word":
            self.source_embedding = nn.Embedding(len(tokenizer.source.tokens), embedding_size)
            self.target_embedding = nn.Embedding(len(tokenizer.target.tokens), embedding_size)
        self._vocabulary_range = max(_INITIAL_RANGE, _INITIAL_LOGIT_RANGE / hidden_size)
        for name, parameter in self.named_parameters():
            bound = _INITIAL_RANGE * (1 if plain_init else self.init_scale(name))
            nn.init.uniform_(parameter, -bound, bound)

    @property
    def encoder_size(self) -> int:
        return self.encoder.lstm.hidden_size

    def init_scale(self, name: str) -> float:
        """Return the factor on a named weight's initial range. The optimiser scales its whitened updates by it too."""
        if name.endswith("characters.weight"):
            return _INITIAL_CHARACTER_RANGE / _INITIAL_RANGE
        if name == "vocabulary.weight":
            return self._vocabulary_range / _INITIAL_RANGE
        if name.startswith(_EMBEDDING_READERS) and self._architecture != "char":
            return _READ_EMBEDDING_RANGE / (_INITIAL_RANGE if self.source_embedding else self._vocabulary_range)
        return _KEY_SCALE if name == "encoder.keys.weight" else 1.0

    def set_dropout(self, rate: float) -> None:
        """Set the dropout rate in training mode: of the decoder's output and, except for `word`, of the embeddings."""
        self._dropout = rate

    def forward(self, batch: Batch) -> Tensor:
        """Return the decoder's output `o` at every target position, with teacher forcing: (batch, target, hidden)."""
        memory, state = self.encode(batch.source)
        embedded = self._embed(self.target_embedding, batch.previous)
        outputs: Tensor = self.decoder(embedded, batch.previous.lengths, memory, state, self._dropout * self.training)
        return outputs

    def encode(self, source: Tokens) -> tuple[Memory, State]:
        """Embed and encode source sentences into attention memory and the decoder's first state."""
        memory, state = self.encoder(self._embed(self.source_embedding, source), source.lengths)
        return memory, state

    def log_probabilities(self, outputs: Tensor) -> Tensor:
        """Turn decoder outputs into log-probabilities over the target vocabulary."""
        return functional.linear(outputs, self.vocabulary.weight).log_softmax(dim=-1)

    def _embed(self, embedding: nn.Embedding | CharacterCNN | None, tokens: Tokens) -> Tensor:
        if isinstance(embedding, CharacterCNN):
            table = embedding(tokens.spellings)
        else:
            table = (embedding or self.vocabulary).weight
        embedded = functional.embedding(tokens.ids, table)  # (batch, length, embedding)
        if self.training and self._dropout and self._architecture != "word":
            return embedded * dropout_mask(embedded, embedded.shape, self._dropout)
        return embedded
