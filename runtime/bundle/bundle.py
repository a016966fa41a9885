"""Opens a bundle: the folder of ONNX graphs and tokeniser that a device translates with. See docs/formats.md."""

import hashlib
import json
import os
from pathlib import Path
from typing import Literal, get_args

from edgenmt.runtime.bundle.graphs import (
    DECODER_STEP_FILE,
    ENCODER_FILE,
    SHORTLIST_STEP_FILE,
    TOKEN_ROWS_FILE,
    declare_graphs,
)
from edgenmt.runtime.bundle.known_words import KNOWN_WORDS_FILE, KnownWords
from edgenmt.runtime.bundle.model_info import read_model
from edgenmt.runtime.bundle.shortlist import SHORTLIST_FILE, Shortlist
from edgenmt.runtime.bundle.storage import FolderFormat
from edgenmt.runtime.errors import BundleError
from edgenmt.runtime.text.memory import MEMORY_FILE, TranslationMemory

BUNDLE = FolderFormat("bundle", "manifest.json", 4, "edgenmt export", BundleError)
SINGLE_ENCODER_FILE = "lone_encoder.part"
SINGLE_GREEDY_STEP_FILE = "lone_greedy_step.part"
SINGLE_BEAM_STEP_FILE = "lone_beam_step.part"
SAMPLES_FILE = "samples.json"
# The graphs that only the CPU runs are stored without their large weights, which are read from these files.
WEIGHT_SOURCES = {
    SHORTLIST_STEP_FILE: DECODER_STEP_FILE,
    TOKEN_ROWS_FILE: DECODER_STEP_FILE,
    SINGLE_GREEDY_STEP_FILE: DECODER_STEP_FILE,
    SINGLE_BEAM_STEP_FILE: DECODER_STEP_FILE,
    SINGLE_ENCODER_FILE: ENCODER_FILE,
}

# In formats 1 and 2, the decoder step relied on constant folding of embeddings @ gate weights, up to this size.
_MAX_FOLDED_VALUES = 1 << 24

Precision = Literal["fp32", "fp16", "int8"]


class Bundle:
    """An exported model on disk. Each file is checked against its checksum when it is read."""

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
        self.graphs = declare_graphs(self.info, self.version)
        self._contents: dict[str, bytes] = {}
        self._shortlist: Shortlist | None = None
        self._known_words: KnownWords | None = None

    @property
    def fingerprint(self) -> str:
        """A hash that changes if any of the bundle's files does."""
        return hashlib.sha256(json.dumps(self._manifest, sort_keys=True).encode()).hexdigest()

    def has(self, name: str) -> bool:
        return name in self._manifest["files"]

    def read_file(self, name: str) -> bytes:
        return BUNDLE.read_file(self.folder, self._manifest, name)

    def read_shortlist(self) -> Shortlist | None:
        if self._shortlist is None and self.has(SHORTLIST_FILE):
            self._shortlist = BUNDLE.parse_file(self.folder, self._manifest, SHORTLIST_FILE, Shortlist.parse)
        return self._shortlist

    def read_known_words(self) -> KnownWords | None:
        if self._known_words is None and self.has(KNOWN_WORDS_FILE):
            self._known_words = BUNDLE.parse_file(self.folder, self._manifest, KNOWN_WORDS_FILE, KnownWords.parse)
        return self._known_words

    def read_memory(self) -> TranslationMemory | None:
        if not self.has(MEMORY_FILE):
            return None
        return BUNDLE.parse_file(self.folder, self._manifest, MEMORY_FILE, TranslationMemory.parse)

    def read_graph(self, name: str) -> bytes:
        """Return a complete ONNX model, adding the shared weights if it is stored without them."""
        if name not in WEIGHT_SOURCES:
            if name not in self._contents:
                self._contents[name] = self.read_file(name)
            return self._contents[name]
        weight_source = memoryview(self.read_graph(WEIGHT_SOURCES[name]))
        try:
            shared = [weight_source[start:end] for start, end in self._manifest["shared_weights"][name]]
        except (KeyError, TypeError, ValueError):
            raise BUNDLE.damaged(self.folder / BUNDLE.index_file, "has no valid shared_weights") from None
        return b"".join([self.read_file(name), *shared])

    def require_gpu_precision(self) -> None:
        if self.precision == "int8":
            raise BundleError(f"{self.folder} is int8, which is for CPUs; for a GPU, export it again with --fp16")

    def export_again_advice(self) -> dict[str, str]:
        """Return, by backend, a message if this bundle is of an old format that is slower there than a new export."""
        causes = {}
        gates = len(self.tokenizer.target.tokens) * 4 * self.info.hidden_size
        if self.version < 3 and self.precision != "int8" and gates <= _MAX_FOLDED_VALUES:
            causes["tensorrt"] = "on TensorRT it multiplies the whole embedding table at every token"
        if self.version < 2 and self.has(SHORTLIST_FILE):
            causes["cpu"] = "on a CPU it translates single sentences at two thirds of the speed"
        remedy = "run `edgenmt export` on its checkpoint again for a faster one"
        return {
            backend: f"{self.folder} is in bundle format {self.version}, and {cause}; {remedy}"
            for backend, cause in causes.items()
        }

    def checksum(self, name: str) -> str:
        return str(self._manifest["files"].get(name))

    def verify(self) -> int:
        """Check every file of the bundle against its checksum, and return the number of files."""
        for name in self._manifest["files"]:
            self.read_file(name)
        return len(self._manifest["files"])


def reopen(folder: Path, fingerprint: str) -> Bundle:
    """Open a bundle again, and refuse it if it is no longer the one with this fingerprint."""
    bundle = Bundle(folder)
    if bundle.fingerprint != fingerprint:
        raise BundleError(f"{folder} has changed since this Translator was made; make a new one")
    return bundle
