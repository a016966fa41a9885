"""The native int8 kernel. A size, index or weight that is out of range raises `ValueError`."""

from typing import NewType

Model = NewType("Model", object)  # immutable, so threads can share it
Batch = NewType("Batch", object)  # for one thread at a time

def instruction_sets() -> list[str]:
    """Return the names of the instruction sets that this processor has, fastest first."""

def gather(content: bytes, offset: int, item_bytes: int, padding: int, rows: list[int], columns: list[int], /) -> bytes:
    """Return the matrix whose entry (i, j) is item `rows[i] + columns[j]` after `offset`.

    An item has 1 or 4 bytes. Where either index is -1, each byte of the entry is `padding`.
    """

def dequantize(integers: bytes, scales: bytes, /) -> bytes:
    """Multiply each column of an int8 matrix by its fp32 scale."""

def load(
    weights: dict[str, bytes],
    widths: tuple[int, int, int],
    source: tuple[int, int, int],
    target: tuple[int, int, int],
    common: list[int] | None,
    instructions: str,
    /,
) -> Model:
    """Pack a model's weights. `common` is the shortlist's common tokens, or None to score the whole vocabulary.

    `widths` are those of the embeddings, each direction of the encoder, and the decoder. `source` and `target` each
    give the rows of the embedding table, and the alphabet's size and channels of the character CNN, or zeros.
    """

def encode(model: Model, sources: list[list[int]], spellings: list[list[int]], own: list[list[int]], /) -> Batch:
    """Run the encoder. With a character CNN, `sources` index `spellings`.

    `own` is each sentence's own shortlist, in which a token may occur more than once.
    """

def step(
    batch: Batch,
    rows: list[int],
    tokens: list[int],
    parents: list[int],
    scores: list[float],
    spellings: list[list[int]],
    banned: list[list[int]],
    forced: list[int] | None,
    count: int,
    with_attention: bool,
    /,
) -> tuple[list[tuple[list[int], list[int], list[float]]], list[int], bytes]:
    """Run one decoder step, as `ListSteps.step` describes. The attention weights are fp32."""

def spell(batch: Batch, characters: list[int], parents: list[int], first: bool, /) -> list[int]:
    """Run one step of the character decoder, as `Spelling.spell_step` describes, and return the next characters."""
