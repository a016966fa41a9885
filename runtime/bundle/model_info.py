"""A model's architecture, languages and sizes, which its checkpoint and its bundles both record."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, get_args

from edgenmt.runtime.bundle.storage import FolderFormat
from edgenmt.runtime.text.tokenizer import Architecture, Tokenizer, parse_tokenizer, tokenizer_file


@dataclass(frozen=True)
class ModelInfo:
    architecture: Architecture
    source_language: str
    target_language: str
    embedding_size: int
    hidden_size: int


def read_model(folder_format: FolderFormat, folder: Path, index: Mapping[str, Any]) -> tuple[ModelInfo, Tokenizer]:
    """Read a model's description and tokeniser from a checkpoint or a bundle."""
    for field in fields(ModelInfo):
        value = index.get(field.name)
        valid = value in get_args(field.type) if field.name == "architecture" else type(value) is field.type
        if not valid:
            raise folder_format.damaged(folder / folder_format.index_file, f"has no valid {field.name}")
    info = ModelInfo(**{field.name: index[field.name] for field in fields(ModelInfo)})
    parse = partial(parse_tokenizer, info.architecture)
    return info, folder_format.parse_file(folder, index, tokenizer_file(info.architecture), parse)
