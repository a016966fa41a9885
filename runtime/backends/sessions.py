"""Opens ONNX Runtime sessions and names their tensors, for every provider."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnxruntime

from edgenmt.runtime.arrays import Ints
from edgenmt.runtime.backends.base import Hypotheses
from edgenmt.runtime.bundle import CHAR_DECODER_STEP_FILE, DECODER_STEP_FILE, ENCODER_FILE, Bundle
from edgenmt.runtime.errors import BackendError
from edgenmt.runtime.text.tokenizer import TokenBatch

ENCODER_OUTPUTS = ["keys", "values", "mask", "h", "c", "o"]
_LOG_FATAL_ONLY = 4  # errors also arrive as exceptions

Session: TypeAlias = onnxruntime.InferenceSession
OpenSession = Callable[[bytes, onnxruntime.SessionOptions], Session]


class Sessions(NamedTuple):
    encoder: Session
    decoder: Session
    speller: Session  # None unless the model spells


def open_sessions(bundle: Bundle, threads: int, open_session: OpenSession) -> Sessions:
    def load(name: str) -> Session:
        graph = bundle.read_file(name)
        with one_line_errors(f"load {bundle.folder / name}"):
            return open_session(graph, session_options(threads))

    speller = load(CHAR_DECODER_STEP_FILE) if bundle.tokenizer.speller else None
    return Sessions(load(ENCODER_FILE), load(DECODER_STEP_FILE), speller)


def probe_provider(open_session: OpenSession) -> None:
    """Run one operator: a provider can be listed, and even load, without a working device."""
    from onnxruntime.datasets import get_example

    with open(get_example("sigmoid.onnx"), "rb") as graph, one_line_errors("run a test graph"):
        session = open_session(graph.read(), session_options(threads=1))
        session.run(None, {tensor.name: np.zeros(tensor.shape, np.float32) for tensor in session.get_inputs()})


def session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _LOG_FATAL_ONLY
    # Each graph has its own threads; left spinning after a run, they would take the cores from the next graph's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Shapes change at almost every call, so a memory plan for each would only pile up.
    options.enable_mem_pattern = False
    return options


@contextmanager
def one_line_errors(
    action: str, remedy: str = "upgrade it, or report this with `edgenmt doctor --json`"
) -> Iterator[None]:
    try:
        yield
    except BackendError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        cause = " ".join(str(error).split())
        raise BackendError(f"onnxruntime {onnxruntime.__version__} cannot {action} ({cause}); {remedy}") from error


def encoder_inputs(source: TokenBatch) -> dict[str, Ints]:
    inputs = {"source": source.ids, "lengths": source.lengths}
    if source.spellings is not None:
        inputs["spellings"] = source.spellings
    return inputs


def step_inputs(hypotheses: Hypotheses, count: int) -> dict[str, Any]:
    inputs: dict[str, Any] = {
        "tokens": hypotheses.tokens,
        "parents": hypotheses.parents,
        "scores": hypotheses.scores,
        "banned": hypotheses.banned,
        "count": np.array([count], np.int32),
    }
    if hypotheses.spellings is not None:
        inputs["spellings"] = hypotheses.spellings
    return inputs
