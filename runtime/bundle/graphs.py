"""Declares the input and output tensors of each ONNX graph in a bundle, for export and for every backend.

To add a tensor to the step, declare it here, use or compute it in `export/`, and send or read it in `search/`.
docs/formats.md says what each one holds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, NamedTuple

from edgenmt.runtime.arrays import Array
from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.text.tokenizer import TokenBatch

ENCODER_FILE = "encoder.onnx"
DECODER_STEP_FILE = "decoder_step.onnx"
CHAR_DECODER_STEP_FILE = "char_decoder_step.onnx"

# The log-probability of a banned token. It is finite, so sums of it never turn into NaN.
BANNED = -1e30
# The score of an unused beam slot: below even a banned token's, so that the slot never supplies a candidate.
UNUSED_SLOT = BANNED * 1e5

Arrays = dict[str, Array]  # by tensor name
Axes = Sequence[str | int]  # a name is a dynamic axis


def next_name(state: str) -> str:
    """The name of the output that replaces a state input after a step."""
    return f"next_{state}"


class Role(Enum):
    """How a tensor moves between the host and the device, which is all that a backend needs to know of it."""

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
    dtype: Literal["int32", "float32", "model_float"]  # the last is fp16 in an fp16 bundle, and else fp32
    axes: Axes
    padding: float = 0  # what fills an upload's unused rows and slots where a backend's shapes are fixed
    since: int = 1  # the first bundle format version that has it
    initial: str = ""  # for a state input: the tensor of the preceding graph that it starts as, if not its namesake

    def shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """Return the tensor's shape, given the length of each dynamic axis."""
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

    @property
    def scores_banned(self) -> bool:
        """Whether this decoder step also gives the scores of the banned tokens, by which one can be forced."""
        return any(tensor.name == "banned_scores" for tensor in self.outputs)

    def axis_sizes(self, uploads: Arrays) -> dict[str, int]:
        """Return the length that each dynamic axis has in these input arrays."""
        return {
            axis: size
            for tensor in self.inputs_of(Role.UPLOAD)
            for axis, size in zip(tensor.axes, uploads[tensor.name].shape, strict=True)
            if isinstance(axis, str)
        }


class Graphs(NamedTuple):
    """The ONNX graphs of one model. Only ONNX Runtime on a CPU runs the last two, which are for a shortlist."""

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
    """Declare the tensors that the whole-vocabulary decoder step and the shortlist's step have in common."""
    hidden = info.hidden_size
    tensors = [
        Tensor("keys", Role.MEMORY, "model_float", ("batch", hidden, "source")),
        Tensor("values", Role.MEMORY, "model_float", ("batch", "source", hidden)),
        Tensor("mask", Role.MEMORY, "model_float", ("batch", 1, "source")),
        Tensor("h", Role.STATE, "model_float", ("batch", "beam", hidden)),
        Tensor("c", Role.STATE, "model_float", ("batch", "beam", hidden)),
        Tensor("o", Role.STATE, "model_float", ("batch", "beam", hidden)),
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
    """Declare a model's graphs as they are in a bundle of this format version."""
    hidden = info.hidden_size
    spells = info.architecture == "char"
    shared = [tensor for tensor in step_tensors(info) if tensor.since <= version]
    whole_vocabulary = [
        Tensor("banned", Role.UPLOAD, "int32", ("batch", "beam", "bans")),
        Tensor("best_ids", Role.DOWNLOAD, "int32", ("batch", "count")),
        Tensor("banned_scores", Role.ON_REQUEST, "float32", ("batch", "beam", "bans"), since=4),
    ]
    whole_vocabulary = [tensor for tensor in whole_vocabulary if tensor.since <= version]
    shortlist = [
        Tensor("token_gates", Role.MEMORY, "model_float", ("vocabulary", 4 * hidden)),
        Tensor("own_rows", Role.MEMORY, "float32", ("batch", "own", hidden)),
        Tensor("column_mask", Role.UPLOAD, "float32", ("batch", "beam", "columns")),
        Tensor("best_columns", Role.DOWNLOAD, "int32", ("batch", "count")),
    ]
    ending = ".onnx" if version >= 5 else ".part"
    token_rows = Graph(
        f"token_rows{ending}",
        (Tensor("tokens", Role.UPLOAD, "int32", ("tokens",)),),
        (
            Tensor("gates", Role.DOWNLOAD, "model_float", ("tokens", 4 * hidden)),
            Tensor("rows", Role.DOWNLOAD, "float32", ("tokens", hidden)),
        ),
    )
    return Graphs(
        encoder=_encoder(shared, spells),
        step=_step(DECODER_STEP_FILE, shared + whole_vocabulary),
        char_step=_char_step(hidden) if spells else None,
        shortlist_step=_step(f"shortlist_step{ending}", shared + shortlist),
        token_rows=token_rows,
    )


def encoder_uploads(source: TokenBatch) -> Arrays:
    """Return a batch of source sentences as the encoder graph's input arrays, by name."""
    uploads: Arrays = {"source": source.ids, "lengths": source.lengths}
    if source.spellings is not None:
        uploads["spellings"] = source.spellings
    return uploads


def _encoder(step: list[Tensor], spells: bool) -> Graph:
    """Declare the encoder graph. Its outputs are the decoder step's memory, and its first state for a beam of one."""
    inputs = [
        Tensor("source", Role.UPLOAD, "int32", ("batch", "source")),
        Tensor("lengths", Role.UPLOAD, "int32", ("batch",), padding=1),
    ]
    if spells:
        inputs.append(Tensor("spellings", Role.UPLOAD, "int32", ("source_words", "characters")))
    outputs = [_with_beam(tensor, 1) for tensor in step if tensor.role in (Role.MEMORY, Role.STATE)]
    return Graph(ENCODER_FILE, tuple(inputs), tuple(outputs))


def _step(file: str, tensors: list[Tensor]) -> Graph:
    """Declare a decoder step. It reorders the state itself, so its input state may have a narrower beam."""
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
    """Declare the character decoder's step. Its state starts as the word decoder's `o`, without leaving the device."""
    state = [Tensor(name, Role.STATE, "model_float", ("batch", "beam", hidden), initial="o") for name in ("h", "c")]
    uploads = [Tensor(name, Role.UPLOAD, "int32", ("words",)) for name in ("characters", "parents")]
    next_state = [Tensor(next_name(tensor.name), Role.STATE, "model_float", ("words", 1, hidden)) for tensor in state]
    best = Tensor("next_characters", Role.DOWNLOAD, "int32", ("words",))
    return Graph(CHAR_DECODER_STEP_FILE, (*uploads, *state), (best, *next_state))


def _with_beam(tensor: Tensor, beam: str | int) -> Tensor:
    return tensor._replace(axes=tuple(beam if axis == "beam" else axis for axis in tensor.axes))
