"""Opens and runs ONNX Runtime sessions, for every provider."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import onnxruntime

from edgenmt.runtime.arrays import Indices
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.graphs import Arrays, Graph, Role
from edgenmt.runtime.bundle.weights import WEIGHTS_FILE
from edgenmt.runtime.errors import BackendError

_LOG_FATAL_ONLY = 4  # errors also arrive as exceptions

Session: TypeAlias = onnxruntime.InferenceSession
OpenSession = Callable[[bytes, onnxruntime.SessionOptions], Session]
Resident = dict[str, Any]  # memory and state by tensor name: arrays on a CPU, device values on a GPU


class GraphSession:
    """An ONNX Runtime session on the CPU, which binds its inputs and outputs by their roles in `graphs.py`."""

    def __init__(self, graph: Graph, session: Session) -> None:
        self.graph = graph
        self.session = session
        written = graph.outputs_of(Role.MEMORY, Role.STATE)
        self._written = [tensor.name for tensor in written]
        self._read_as = [tensor.read_as for tensor in written]
        self._downloads = [tensor.name for tensor in graph.outputs_of(Role.DOWNLOAD)]
        self._on_request = [tensor.name for tensor in graph.outputs_of(Role.ON_REQUEST)]

    def run(self, uploads: Arrays, resident: Resident, with_requested: bool = False) -> Arrays:
        """Run the graph, store its new memory and state in `resident`, and return its other outputs by name."""
        downloads = self._downloads + self._on_request if with_requested else self._downloads
        outputs = self._execute(uploads, resident, self._written, downloads)
        resident.update(zip(self._read_as, outputs, strict=False))
        return dict(zip(downloads, outputs[len(self._written) :], strict=True))

    def _execute(self, uploads: Arrays, resident: Resident, written: list[str], downloads: list[str]) -> list[Any]:
        """Run the session, and return the outputs named in `written`, followed by those named in `downloads`."""
        outputs: list[Any] = self.session.run(written + downloads, resident | uploads)
        return outputs


class SessionSteps:
    """Runs decoder steps for one batch on any ONNX Runtime provider, and holds their memory and state."""

    def __init__(self, step: GraphSession, char_step: GraphSession | None, encoded: Resident) -> None:
        self._step = step
        self._char_step = char_step  # only `char` has one
        self._char_state: Resident = {}
        self.resident = encoded

    def step(self, uploads: Arrays, with_requested: bool) -> Arrays:
        return self._step.run(uploads, self.resident, with_requested)

    def spell_step(self, uploads: Arrays, first: bool) -> Arrays:
        assert self._char_step
        if first:
            state = self._char_step.graph.inputs_of(Role.STATE)
            self._char_state = {tensor.name: self.resident[tensor.initial] for tensor in state}
        return self._char_step.run(uploads, self._char_state)


class CpuSteps(SessionSteps):
    """Runs decoder steps for one batch on the CPU, where finished sentences are dropped from the state arrays."""

    def keep(self, rows: Indices) -> None:
        # The search fills the gaps with the last rows, so most rows stay where they are.
        moved = np.flatnonzero(rows != np.arange(len(rows)))
        origins = rows[moved]
        for tensor in self._step.graph.inputs_of(Role.MEMORY, Role.STATE):
            if tensor.axes[0] == "batch":
                array = self.resident[tensor.name]
                array[moved] = array[origins]
                self.resident[tensor.name] = array[: len(rows)]


def load_graph(bundle: Bundle, name: str, open_session: OpenSession) -> Session:
    graph, weights = bundle.read_graph(name), bundle.read_external_data()
    with one_line_errors(f"load {bundle.folder / name}"):
        options = _session_options()
        if weights and hasattr(options, "add_external_initializers_from_files_in_memory"):
            # From memory, so that what runs is what had its checksum checked.
            options.add_external_initializers_from_files_in_memory([WEIGHTS_FILE], [weights], [len(weights)])
        elif weights:  # onnxruntime 1.23, the last for Python 3.10, can only read the file
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(bundle.folder))
        return open_session(graph, options)


def probe_provider(open_session: OpenSession) -> None:
    """Run a tiny graph to prove that an execution provider works: one can be listed, and load, with no device."""
    from onnxruntime.datasets import get_example

    with open(get_example("sigmoid.onnx"), "rb") as graph, one_line_errors("run a test graph"):
        session = open_session(graph.read(), _session_options())
        session.run(None, {tensor.name: np.zeros(tensor.shape, np.float32) for tensor in session.get_inputs()})


def _session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _LOG_FATAL_ONLY
    # The int8 graphs are written as they should run, and these passes would keep their constants from being folded.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    # Shapes change at almost every call, so a memory plan for each would only pile up.
    options.enable_mem_pattern = False
    return options


@contextmanager
def one_line_errors(
    action: str, remedy: str = "upgrade it, or send us what `edgenmt report BUNDLE` writes"
) -> Iterator[None]:
    """Turn any error of ONNX Runtime into a one-line `BackendError` that names the action and the remedy."""
    try:
        yield
    except BackendError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        cause = " ".join(str(error).split())
        raise BackendError(f"onnxruntime {onnxruntime.__version__} cannot {action} ({cause}); {remedy}") from error
