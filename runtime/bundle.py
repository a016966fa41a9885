"""A bundle: everything that a device needs to translate. docs/formats.md describes the files."""

from pathlib import Path
from typing import Literal

from edgenmt.runtime.errors import BundleError
from edgenmt.runtime.model_info import read_model
from edgenmt.runtime.storage import FolderFormat

BUNDLE = FolderFormat("bundle", "manifest.json", 1, "edgenmt export", BundleError)
ENCODER_FILE = "encoder.onnx"
DECODER_STEP_FILE = "decoder_step.onnx"
CHAR_DECODER_STEP_FILE = "char_decoder_step.onnx"

Precision = Literal["fp32", "fp16"]


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._manifest = BUNDLE.read_index(folder)
        self.info, self.tokenizer = read_model(BUNDLE, folder, self._manifest)

    def read_graph(self, name: str) -> bytes:
        return BUNDLE.read_file(self.folder, self._manifest, name)
