"""The two networks that the `char` architecture adds: a CNN that embeds words, and an LSTM that spells them."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgenmt.runtime.text.reserved import EOS, PAD, RESERVED_TOKENS

# -1e9 overflows to -inf in fp16, and a row of -inf turns softmax into NaN.
MASKED = -1e4
CHARACTER_SIZE = 50
KERNEL_WIDTH = 5
_LENGTH_BUCKETS = 4


def cpu_has_bf16() -> bool:
    """Tell whether the CPU multiplies bf16 in hardware, by AVX-512 BF16 or AMX, and PyTorch has kernels for it."""
    return bool(torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported())  # type: ignore[no-untyped-call]


def lstm_precision(tensor: Tensor) -> AbstractContextManager[object]:
    """Return a context for `nn.LSTM` that turns autocast off, unless it is to bf16 on a CPU with that kernel."""
    if tensor.is_cpu and cpu_has_bf16() and torch.get_autocast_dtype("cpu") == torch.bfloat16:
        return nullcontext()
    return torch.autocast(tensor.device.type, enabled=False)


class CharacterCNN(nn.Module):
    """Computes a word's embedding from its characters, by convolution, max pooling and a highway layer."""

    def __init__(self, alphabet_size: int, embedding_size: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(alphabet_size, CHARACTER_SIZE)
        self.convolution = nn.Conv1d(CHARACTER_SIZE, embedding_size, KERNEL_WIDTH, padding=KERNEL_WIDTH // 2)
        self.gate = nn.Linear(embedding_size, embedding_size)
        self.projection = nn.Linear(embedding_size, embedding_size)

    def forward(self, spellings: Tensor) -> Tensor:
        real = (spellings != PAD).unsqueeze(1)  # (words, 1, characters)
        embedded = self.characters(spellings).transpose(1, 2) * real
        # Nothing is below zero after ReLU, so zeroed padding cannot change the maximum.
        pooled = (self.convolution(embedded).relu() * real).max(dim=2).values  # (words, embedding)
        gate = self.gate(pooled).sigmoid()
        embeddings: Tensor = gate * self.projection(pooled).relu() + (1 - gate) * pooled
        return embeddings


class CharacterDecoder(nn.Module):
    """An LSTM that spells a word outside the vocabulary, starting from the word decoder's output."""

    def __init__(self, alphabet_size: int, hidden_size: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(alphabet_size, CHARACTER_SIZE)
        self.lstm = nn.LSTM(CHARACTER_SIZE, hidden_size, batch_first=True)
        self.projection = nn.Linear(hidden_size, alphabet_size)

    def forward(self, previous: Tensor, outputs: Tensor) -> Tensor:
        """Return the logits (words, characters, alphabet) for the character after each of `previous`."""
        state = outputs.unsqueeze(0).contiguous()
        with lstm_precision(state):
            states, _ = self.lstm(self.characters(previous), (state, state))
        logits: Tensor = self.projection(states)
        return logits

    def unwritable_mask(self) -> Tensor:
        """Return a mask to add to the character logits, which bans every reserved id except EOS."""
        mask = torch.zeros_like(self.projection.bias)
        mask[: len(RESERVED_TOKENS)] = MASKED
        mask[EOS] = 0
        return mask

    def loss(self, spellings: Tensor, outputs: Tensor) -> Tensor:
        """Sum the cross-entropy of spelling each word, given the word decoder's output for it."""
        lengths = (spellings != PAD).sum(dim=1)
        losses = []
        # Most words are short, so padding all to the longest would more than double the work.
        for rows in lengths.argsort().chunk(_LENGTH_BUCKETS):
            words = spellings[rows, : int(lengths[rows[-1]])]
            logits = self(words[:, :-1], outputs[rows]).flatten(0, 1)
            losses.append(functional.cross_entropy(logits, words[:, 1:].flatten(), ignore_index=PAD, reduction="sum"))
        return torch.stack(losses).sum()
