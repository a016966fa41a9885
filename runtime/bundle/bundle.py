"""Opens a bundle: the folder of ONNX graphs and tokeniser that a device translates with. See docs/formats.md."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, get_args

from edgenmt.runtime.bundle.graphs import DECODER_STEP_FILE, declare_graphs
from edgenmt.runtime.bundle.known_words import KNOWN_WORDS_FILE, KnownWords
from edgenmt.runtime.bundle.model_info import read_model
from edgenmt.runtime.bundle.shortlist import SHORTLIST_FILE, Shortlist
from edgenmt.runtime.bundle.storage import FolderFormat, Parsed
from edgenmt.runtime.bundle.weights import WEIGHT_INDEX_FILE, WEIGHTS_FILE, StoredTensor, parse_weight_index
from edgenmt.runtime.errors import BundleError
from edgenmt.runtime.text.memory import MEMORY_FILE, TranslationMemory

BUNDLE = FolderFormat("bundle", "manifest.json", 5, "edgenmt export", BundleError)
SAMPLES_FILE = "samples.json"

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
        """Return an ONNX model. From format 5, its large weights are in `read_external_data`."""
        if not name.endswith(".part"):
            return self._read_once(name)
        # Until format 4, such a file became a model when some ranges of the decoder step's file were appended.
        weight_source = memoryview(self._read_once(DECODER_STEP_FILE))
        try:
            shared = [weight_source[start:end] for start, end in self._manifest["shared_weights"][name]]
        except (KeyError, TypeError, ValueError):
            raise BUNDLE.damaged(self.folder / BUNDLE.index_file, "has no valid shared_weights") from None
        return b"".join([self.read_file(name), *shared])

    def read_external_data(self) -> bytes:
        """Return the content of the weights file, or nothing if the graphs hold their own weights."""
        return self._read_once(WEIGHTS_FILE) if self.version >= 5 else b""

    def read_weights(self, load: Callable[[Mapping[str, StoredTensor], bytes], Parsed]) -> Parsed:
        """Call `load` with an int8 bundle's index and weights. If it finds fault with them, the bundle is damaged."""
        index, content = self.read_file(WEIGHT_INDEX_FILE), self.read_file(WEIGHTS_FILE)
        try:
            return load(parse_weight_index(index), content)
        except (ValueError, LookupError, TypeError, OverflowError) as error:
            raise BUNDLE.damaged(self.folder, f"has weights that do not fit its model ({error})") from error

    def _read_once(self, name: str) -> bytes:
        if name not in self._contents:
            self._contents[name] = self.read_file(name)
        return self._contents[name]

    def require_gpu_precision(self) -> None:
        if self.precision == "int8":
            raise BundleError(f"{self.folder} is int8, which is for CPUs; for a GPU, export it again with --fp16")

    def export_again_advice(self) -> dict[str, str]:
        """Return, by backend, a message if this bundle is of an old format that is slower there than a new export."""
        causes = {}
        gates = len(self.tokenizer.target.tokens) * 4 * self.info.hidden_size
        if self.version < 3 and self.precision != "int8" and gates <= _MAX_FOLDED_VALUES:
            causes["tensorrt"] = "on TensorRT it multiplies the whole embedding table at every token"
        if self.version < 5 and self.precision == "int8":
            causes["cpu"] = "the native kernel cannot read it"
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
