"""A bundle: everything that a device needs to translate. docs/formats.md describes the files."""

import hashlib
import json
import os
from pathlib import Path
from typing import Literal, get_args

from edgenmt.runtime.errors import BundleError
from edgenmt.runtime.model_info import read_model
from edgenmt.runtime.shortlist import SHORTLIST_FILE, Shortlist
from edgenmt.runtime.storage import FolderFormat

BUNDLE = FolderFormat("bundle", "manifest.json", 2, "edgenmt export", BundleError)
ENCODER_FILE = "encoder.onnx"
DECODER_STEP_FILE = "decoder_step.onnx"
CHAR_DECODER_STEP_FILE = "char_decoder_step.onnx"
SHORTLIST_STEP_FILE = "shortlist_step.part"
TOKEN_ROWS_FILE = "token_rows.part"
LONE_ENCODER_FILE = "lone_encoder.part"
LONE_GREEDY_STEP_FILE = "lone_greedy_step.part"
LONE_BEAM_STEP_FILE = "lone_beam_step.part"
SAMPLES_FILE = "samples.json"
# The CPU's further graphs are stored without the weights that they share with an ordinary one.
LENDERS = {
    SHORTLIST_STEP_FILE: DECODER_STEP_FILE,
    TOKEN_ROWS_FILE: DECODER_STEP_FILE,
    LONE_GREEDY_STEP_FILE: DECODER_STEP_FILE,
    LONE_BEAM_STEP_FILE: DECODER_STEP_FILE,
    LONE_ENCODER_FILE: ENCODER_FILE,
}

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
        self.version: int = self._manifest["format_version"]
        self._graphs: dict[str, bytes] = {}
        self._shortlist: Shortlist | None = None

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self._manifest, sort_keys=True).encode()).hexdigest()

    def has(self, name: str) -> bool:
        return name in self._manifest["files"]

    def read_file(self, name: str) -> bytes:
        return BUNDLE.read_file(self.folder, self._manifest, name)

    def read_shortlist(self) -> Shortlist | None:
        if self._shortlist is None and self.has(SHORTLIST_FILE):
            self._shortlist = BUNDLE.parse_file(self.folder, self._manifest, SHORTLIST_FILE, Shortlist.parse)
        return self._shortlist

    def read_graph(self, name: str) -> bytes:
        if name not in LENDERS:
            if name not in self._graphs:
                self._graphs[name] = self.read_file(name)
            return self._graphs[name]
        lender = memoryview(self.read_graph(LENDERS[name]))
        try:
            shared = [lender[start:end] for start, end in self._manifest["shared_weights"][name]]
        except (KeyError, TypeError, ValueError):
            raise BUNDLE.damaged(self.folder / BUNDLE.index_file, "has no valid shared_weights") from None
        return b"".join([self.read_file(name), *shared])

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
