"""A bundle: everything that a device needs to translate. docs/formats.md describes the files."""

import os
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

from edgenmt.runtime.errors import BundleError
from edgenmt.runtime.model_info import read_model
from edgenmt.runtime.shortlist import SHORTLIST_FILE, Shortlist
from edgenmt.runtime.storage import FolderFormat

BUNDLE = FolderFormat("bundle", "manifest.json", 1, "edgenmt export", BundleError)
ENCODER_FILE = "encoder.onnx"
DECODER_STEP_FILE = "decoder_step.onnx"
CHAR_DECODER_STEP_FILE = "char_decoder_step.onnx"
SHORTLIST_STEP_FILE = "shortlist_step.part"
TOKEN_ROWS_FILE = "token_rows.part"
SAMPLES_FILE = "samples.json"

Precision = Literal["fp32", "fp16", "int8"]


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

    def read_shortlist(self) -> Shortlist | None:
        return Shortlist.parse(self.read_file(SHORTLIST_FILE)) if SHORTLIST_FILE in self._manifest["files"] else None

    def read_graph(self, name: str) -> bytes:
        """The shortlist's graphs are stored without the weights that they share with the ordinary step."""
        if name not in (SHORTLIST_STEP_FILE, TOKEN_ROWS_FILE):
            return self.read_file(name)
        try:
            shared = [self._decoder_step[start:end] for start, end in self._manifest["shared_weights"][name]]
        except (KeyError, TypeError, ValueError):
            raise BUNDLE.damaged(self.folder / BUNDLE.index_file, "has no valid shared_weights") from None
        return b"".join([self.read_file(name), *shared])

    @cached_property
    def _decoder_step(self) -> memoryview:
        return memoryview(self.read_file(DECODER_STEP_FILE))

    def require_gpu_precision(self) -> None:
        if self.precision == "int8":
            raise BundleError(f"{self.folder} is int8, which is for CPUs; for a GPU, export it again with --fp16")

    def checksum(self, name: str) -> str:
        return str(self._manifest["files"].get(name))

    def verify(self) -> int:
        """Check every file against its checksum, and count them."""
        for name in self._manifest["files"]:
            self.read_file(name)
        return len(self._manifest["files"])
