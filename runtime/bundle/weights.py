"""A bundle's weights file, which its graphs share as ONNX external data, and the index by which the kernel reads it."""

import json
from typing import NamedTuple

WEIGHTS_FILE = "weights.bin"
WEIGHT_INDEX_FILE = "weights.json"
# ONNX Runtime's int8 LSTM quantises by the range of each batch. Two extra inputs and units, held at the ends of the
# range, make that scale constant, so that a sentence's translation does not depend on its batch.
EXTRA_UNITS = 2


class StoredTensor(NamedTuple):
    """Where a tensor lies in the weights file, in row-major order."""

    offset: int
    dtype: str
    shape: list[int]


def parse_weight_index(content: bytes) -> dict[str, StoredTensor]:
    return {name: StoredTensor(**fields) for name, fields in dict(json.loads(content)).items()}
