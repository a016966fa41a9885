"""Opens ONNX Runtime sessions and names their tensors, for every provider."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnxruntime

from edgenmt.runtime.arrays import Ints
from edgenmt.runtime.backends.base import Hypotheses
from edgenmt.runtime.bundle import CHAR_DECODER_STEP_FILE, DECODER_STEP_FILE, ENCODER_FILE, SHORTLIST_STEP_FILE, Bundle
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


def open_sessions(bundle: Bundle, open_session: OpenSession, shortlisted: bool = False) -> Sessions:
    files = ENCODER_FILE, SHORTLIST_STEP_FILE if shortlisted else DECODER_STEP_FILE
    encoder, decoder = (load_graph(bundle, name, open_session) for name in files)
    speller = load_graph(bundle, CHAR_DECODER_STEP_FILE, open_session) if bundle.tokenizer.speller else None
    return Sessions(encoder, decoder, speller)


def load_graph(bundle: Bundle, name: str, open_session: OpenSession) -> Session:
    graph = bundle.read_graph(name)
    with one_line_errors(f"load {bundle.folder / name}"):
        return open_session(graph, _session_options())


def direct_run(session: Session) -> Callable[[list[str], dict[str, Any], None], list[Any]]:
    """`session.run` without its checks in Python, which take a tenth of a step for one sentence."""
    run: Callable[[list[str], dict[str, Any], None], list[Any]] = getattr(session, "_sess", session).run
    return run


def probe_provider(open_session: OpenSession) -> None:
    """Run one operator: a provider can be listed, and even load, without a working device."""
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
