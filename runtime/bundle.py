"""A bundle: everything that a device needs to translate. docs/formats.md describes the files."""

import os
from pathlib import Path
from typing import Literal, get_args

from edgenmt.runtime.errors import BundleError
from edgenmt.runtime.model_info import read_model
from edgenmt.runtime.storage import FolderFormat

BUNDLE = FolderFormat("bundle", "manifest.json", 1, "edgenmt export", BundleError)
ENCODER_FILE = "encoder.onnx"
DECODER_STEP_FILE = "decoder_step.onnx"
CHAR_DECODER_STEP_FILE = "char_decoder_step.onnx"
SAMPLES_FILE = "samples.json"

Precision = Literal["fp32", "fp16"]


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if os.path.exists(folder / "checkpoint.json") and not os.path.exists(folder / BUNDLE.index_file):
            raise BundleError(
                f"{folder} is a checkpoint; make a bundle of it with `edgenmt export {folder} --out BUNDLE`"
            )
        self._manifest = BUNDLE.read_index(folder)
        self.info, self.tokenizer = read_model(BUNDLE, folder, self._manifest)
        if self._manifest.get("precision") not in get_args(Precision):
            raise BUNDLE.damaged(folder / BUNDLE.index_file, "has no valid precision")
        self.precision: Precision = self._manifest["precision"]

    def read_file(self, name: str) -> bytes:
        return BUNDLE.read_file(self.folder, self._manifest, name)

    def checksum(self, name: str) -> str:
        return str(self._manifest["files"].get(name))

    def verify(self) -> int:
        """Check every file against its checksum, and count them."""
        for name in self._manifest["files"]:
            self.read_file(name)
        return len(self._manifest["files"])
