"""Caches TensorRT engines on disk, and builds those of a bundle's that are missing."""

import hashlib
import json
import logging
import os
import platform
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edgenmt.runtime.backends.tensorrt.builder import EngineBuilder
from edgenmt.runtime.backends.tensorrt.driver import Gpu
from edgenmt.runtime.backends.tensorrt.library import Library
from edgenmt.runtime.backends.tensorrt.shapes import GraphShapes, Limits
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.graphs import DECODER_STEP_FILE, ENCODER_FILE, Graph
from edgenmt.runtime.bundle.storage import temporary_sibling, write_durably
from edgenmt.runtime.errors import BackendError

logger = logging.getLogger(__name__)


Key = Mapping[str, object]


def default_cache_dir() -> Path:
    if folder := os.environ.get("EDGENMT_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "edgenmt"


class Cache:
    """A folder of cached files, each of which starts with a line of JSON that has its key and checksum."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder or default_cache_dir()

    def path(self, kind: str, key: Key) -> Path:
        return self.folder / f"{hashlib.sha256(_header(key, b'')).hexdigest()[:20]}.{kind}"

    def read(self, kind: str, key: Key) -> bytes | None:
        """Return the cached content for a key, or None if it is missing or damaged. The folder may be read-only."""
        try:
            header, _, content = self.path(kind, key).read_bytes().partition(b"\n")
        except OSError:
            return None
        return content if header == _header(key, content) else None

    def write(self, kind: str, key: Key, content: bytes) -> None:
        """Store content under a key, atomically. The caller must hold the lock of `writing()`."""
        path = self.path(kind, key)
        staged = temporary_sibling(path)
        try:
            write_durably(staged, _header(key, content) + b"\n" + content)
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Lock the cache against other processes, since two engine builds at once may not fit in memory."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / ".lock").open("ab") as lock:
                self._acquire(lock.fileno())
                yield
        except OSError as error:
            raise BackendError(
                f"cannot write engines to {self.folder} ({error.strerror}); "
                "give a writable folder as --cache-dir or EDGENMT_CACHE"
            ) from error

    def _acquire(self, descriptor: int) -> None:
        if sys.platform == "win32":
            return  # both processes build, and the last rename wins
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logger.info(f"waiting for another build in {self.folder}")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        for leftover in self.folder.glob(f".{'[0-9a-f]' * 20}.*.tmp"):  # of a build that was killed
            with suppress(OSError):
                leftover.unlink()


def _header(key: Key, content: bytes) -> bytes:
    return json.dumps({"key": key, "sha256": hashlib.sha256(content).hexdigest()}, sort_keys=True).encode()


class EngineStore:
    """Supplies the TensorRT engines of one bundle for one GPU, from the cache or by building them."""

    def __init__(
        self,
        bundle: Bundle,
        library: Library,
        gpu: Gpu | None,
        cache_dir: Path | None,
        allow_build: bool = True,
    ) -> None:
        self.library = library
        self._bundle = bundle
        self._allow_build = allow_build
        self._cache = Cache(cache_dir)
        self._builder = EngineBuilder(library, gpu)
        self._device_index = gpu.number if gpu else 0
        self._bundle_key = {file: bundle.checksum(file) for file in (ENCODER_FILE, DECODER_STEP_FILE)}

    def limits(self) -> Limits:
        """Return the limits of the bundle's last `edgenmt build`, so that translating uses the engines that it made."""
        if recorded := self._cache.read("limits", self._bundle_key):
            return Limits(**json.loads(recorded))
        if os.path.exists(path := self._cache.path("limits", self._bundle_key)):
            logger.warning(f"{path} is damaged, so the default limits apply; run `edgenmt build` again")
        return Limits()

    def build_all(self, limits: Limits) -> list[Path]:
        """Build the missing engines, record these limits as the bundle's, and return the engines' files."""
        shapes = GraphShapes(self._bundle, limits)
        for graph in shapes.graphs.portable:
            self._find_or_build(graph, shapes)
        content = json.dumps(asdict(limits)).encode()
        if self._cache.read("limits", self._bundle_key) != content:
            with self._cache.writing():
                self._cache.write("limits", self._bundle_key, content)
        return [self._cache.path("engine", self._key(graph, shapes)) for graph in shapes.graphs.portable]

    def load(self, runtime: Any, graph: Graph, shapes: GraphShapes) -> Any:
        """Deserialise a graph's engine, and build it first if it is not cached or TensorRT rejects the cached one."""
        rejected = self._cache.read("engine", self._key(graph, shapes))
        if rejected and (engine := runtime.deserialize_cuda_engine(rejected)) is not None:
            return engine
        if rejected:
            logger.warning(self.library.failure(f"load the cached engine of {graph.file}", "it needs building again"))
        if (engine := runtime.deserialize_cuda_engine(self._find_or_build(graph, shapes, rejected))) is None:
            raise self.library.failure(f"load the engine of {graph.file}")
        return engine

    def _find_or_build(self, graph: Graph, shapes: GraphShapes, rejected: bytes | None = None) -> bytes:
        key = self._key(graph, shapes)
        if (found := self._cache.read("engine", key)) and found != rejected:
            return found
        if not self._allow_build:
            raise BackendError(
                f"{self._cache.folder} has no usable engine of {graph.file} for this GPU, TensorRT and beam, and "
                f"building is not allowed; run `{self._build_command(shapes.limits)}`"
            )
        with self._cache.writing():
            # Another process may have built it while this one waited.
            if (found := self._cache.read("engine", key)) and found != rejected:
                return found
            if not found and (path := self._cache.path("engine", key)).exists():
                logger.warning(f"{path} is damaged; building it again")
            engine = self._builder.build(graph, self._bundle, shapes)
            self._cache.write("engine", key, engine)
        return engine

    def _build_command(self, limits: Limits) -> str:
        flags = {**asdict(limits), "cache_dir": self._cache.folder, "device_index": self._device_index}
        words = [word for name, value in flags.items() for word in (f"--{name.replace('_', '-')}", str(value))]
        return shlex.join(["edgenmt", "build", str(self._bundle.folder), *words])

    def _key(self, graph: Graph, shapes: GraphShapes) -> Key:
        return {
            "graph": self._bundle.checksum(graph.file),  # it covers the weights, which are named by their hashes
            "tensorrt": self.library.version,
            "platform": f"{platform.system()} {platform.machine()}",
            "gpu": self._builder.target,
            "profile": shapes.profile(graph),
            "workspace_mb": shapes.limits.workspace_mb,
        }
