"""The tensors of each ONNX graph in a bundle. Export writes these, and every backend binds them by their role.

To add a tensor to the step, declare it here, use or compute it in `export/`, and send or read it in `search/`.
docs/formats.md says what each one holds.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.text.tokenizer import TokenBatch

ENCODER_FILE = "encoder.onnx"
DECODER_STEP_FILE = "decoder_step.onnx"
CHAR_DECODER_STEP_FILE = "char_decoder_step.onnx"
SHORTLIST_STEP_FILE = "shortlist_step.part"
TOKEN_ROWS_FILE = "token_rows.part"

# The log-probability of a banned token. It is finite, so sums of it never turn into NaN.
BANNED = -1e30
# The score of an unused beam slot: below even a banned token's, so that the slot never supplies a candidate.
UNUSED_SLOT = BANNED * 1e5

Arrays = dict[str, NDArray[Any]]  # by tensor name
Axes = tuple[str | int, ...]


def next_name(state: str) -> str:
    """The name of the output that replaces a state input after a step."""
    return f"next_{state}"


class Role(Enum):
    """Where a tensor comes from and goes, which is all that a backend needs to know of it."""

    UPLOAD = auto()  # an input from the host, at every run
    SIZE = auto()  # an input from the host that holds the length of the axis of the same name
    MEMORY = auto()  # written once for a batch and read at every step; stays on the device
    STATE = auto()  # read as `name` and written as `next_name` at every step; stays on the device
    DOWNLOAD = auto()  # an output to the host, at every run
    ON_REQUEST = auto()  # an output to the host, only when the caller asks


class Tensor(NamedTuple):
    """One input or output of a graph."""

    name: str
    role: Role
    dtype: Literal["int32", "float32", "real"]  # "real" is fp16 in an fp16 bundle, and else fp32
    axes: Axes  # a name is a dynamic axis
    padding: float = 0  # what fills an upload's unused rows and slots where a backend's shapes are fixed
    since: int = 1  # the first bundle format version that has it
    initial: str = ""  # for a state input: the tensor of the preceding graph that it starts as, if not its namesake

    def shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """Its shape, given the length of each dynamic axis."""
        return tuple(sizes[axis] if isinstance(axis, str) else axis for axis in self.axes)

    @property
    def read_as(self) -> str:
        """For a memory or state output: the name of the input that later runs read it as."""
        return self.name.removeprefix(next_name(""))


@dataclass(frozen=True)
class Graph:
    """The interface of one ONNX graph."""

    file: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    def inputs_of(self, *roles: Role) -> list[Tensor]:
        return [tensor for tensor in self.inputs if tensor.role in roles]

    def outputs_of(self, *roles: Role) -> list[Tensor]:
        return [tensor for tensor in self.outputs if tensor.role in roles]

    def axis_sizes(self, uploads: Arrays) -> dict[str, int]:
        """The length that each dynamic axis has in these uploads."""
        return {
            axis: size
            for tensor in self.inputs_of(Role.UPLOAD)
            for axis, size in zip(tensor.axes, uploads[tensor.name].shape, strict=True)
            if isinstance(axis, str)
        }


class Graphs(NamedTuple):
    """The graphs of one model. Only the CPU runs the last two, and only if the bundle has a shortlist."""

    encoder: Graph
    step: Graph
    char_step: Graph | None
    shortlist_step: Graph
    token_rows: Graph

    @property
    def portable(self) -> list[Graph]:
        """The graphs that every backend runs, in the order in which they pass their results on."""
        return [graph for graph in (self.encoder, self.step, self.char_step) if graph]


def step_tensors(info: ModelInfo) -> list[Tensor]:
    """What the decoder step reads and writes, whether it scores the whole vocabulary or a shortlist."""
    hidden = info.hidden_size
    tensors = [
        Tensor("keys", Role.MEMORY, "real", ("batch", hidden, "source")),
        Tensor("values", Role.MEMORY, "real", ("batch", "source", hidden)),
        Tensor("mask", Role.MEMORY, "real", ("batch", 1, "source")),
        Tensor("h", Role.STATE, "real", ("batch", "beam", hidden)),
        Tensor("c", Role.STATE, "real", ("batch", "beam", hidden)),
        Tensor("o", Role.STATE, "real", ("batch", "beam", hidden)),
        Tensor("tokens", Role.UPLOAD, "int32", ("batch", "beam")),
        Tensor("parents", Role.UPLOAD, "int32", ("batch", "beam")),
        Tensor("scores", Role.UPLOAD, "float32", ("batch", "beam"), padding=UNUSED_SLOT),
        Tensor("count", Role.SIZE, "int32", (1,)),
        Tensor("best_scores", Role.DOWNLOAD, "float32", ("batch", "count")),
        Tensor("attended", Role.DOWNLOAD, "int32", ("batch", "beam")),
        Tensor("attention", Role.ON_REQUEST, "float32", ("batch", "beam", "source")),
    ]
    if info.architecture == "char":
        tensors.append(Tensor("spellings", Role.UPLOAD, "int32", ("words", "characters")))
    return tensors


def declare_graphs(info: ModelInfo, version: int) -> Graphs:
    """The graphs of a model, in a bundle of this format version."""
    hidden, spells = info.hidden_size, info.architecture == "char"
    shared = [tensor for tensor in step_tensors(info) if tensor.since <= version]
    whole_vocabulary = [
        Tensor("banned", Role.UPLOAD, "int32", ("batch", "beam", "bans")),
        Tensor("best_ids", Role.DOWNLOAD, "int32", ("batch", "count")),
    ]
    shortlist = [
        Tensor("token_gates", Role.MEMORY, "real", ("vocabulary", 4 * hidden)),
        Tensor("own_rows", Role.MEMORY, "float32", ("batch", "own", hidden)),
        Tensor("column_mask", Role.UPLOAD, "float32", ("batch", "beam", "columns")),
        Tensor("best_columns", Role.DOWNLOAD, "int32", ("batch", "count")),
    ]
    token_rows = Graph(
        TOKEN_ROWS_FILE,
        (Tensor("tokens", Role.UPLOAD, "int32", ("tokens",)),),
        (
            Tensor("gates", Role.DOWNLOAD, "real", ("tokens", 4 * hidden)),
            Tensor("rows", Role.DOWNLOAD, "float32", ("tokens", hidden)),
        ),
    )
    return Graphs(
        encoder=_encoder(shared, spells),
        step=_step(DECODER_STEP_FILE, shared + whole_vocabulary),
        char_step=_char_step(hidden) if spells else None,
        shortlist_step=_step(SHORTLIST_STEP_FILE, shared + shortlist),
        token_rows=token_rows,
    )


def encoder_uploads(source: TokenBatch) -> Arrays:
    """A batch of sentences as the encoder's inputs."""
    uploads: Arrays = {"source": source.ids, "lengths": source.lengths}
    if source.spellings is not None:
        uploads["spellings"] = source.spellings
    return uploads


def _encoder(step: list[Tensor], spells: bool) -> Graph:
    """The encoder writes the step's memory, and its state for a beam of one."""
    inputs = [
        Tensor("source", Role.UPLOAD, "int32", ("batch", "source")),
        Tensor("lengths", Role.UPLOAD, "int32", ("batch",), padding=1),
    ]
    if spells:
        inputs.append(Tensor("spellings", Role.UPLOAD, "int32", ("source_words", "characters")))
    outputs = [_with_beam(tensor, 1) for tensor in step if tensor.role in (Role.MEMORY, Role.STATE)]
    return Graph(ENCODER_FILE, tuple(inputs), tuple(outputs))


def _step(file: str, tensors: list[Tensor]) -> Graph:
    """The step reorders its state itself, so the beam that it reads may be narrower than the one that it writes."""
    inputs, outputs = [], []
    for tensor in tensors:
        if tensor.role is Role.STATE:
            inputs.append(_with_beam(tensor, "previous_beam"))
            outputs.append(tensor._replace(name=next_name(tensor.name)))
        elif tensor.role in (Role.DOWNLOAD, Role.ON_REQUEST):
            outputs.append(tensor)
        else:
            inputs.append(tensor)
    return Graph(file, tuple(inputs), tuple(outputs))


def _char_step(hidden: int) -> Graph:
    """Its state is shaped like the word decoder's `o`, so that spelling starts from that without leaving the device."""
    state = [Tensor(name, Role.STATE, "real", ("batch", "beam", hidden), initial="o") for name in ("h", "c")]
    uploads = [Tensor(name, Role.UPLOAD, "int32", ("words",)) for name in ("characters", "parents")]
    next_state = [Tensor(next_name(tensor.name), Role.STATE, "real", ("words", 1, hidden)) for tensor in state]
    best = Tensor("next_characters", Role.DOWNLOAD, "int32", ("words",))
    return Graph(CHAR_DECODER_STEP_FILE, (*uploads, *state), (best, *next_state))


def _with_beam(tensor: Tensor, beam: str | int) -> Tensor:
    return tensor._replace(axes=tuple(beam if axis == "beam" else axis for axis in tensor.axes))
