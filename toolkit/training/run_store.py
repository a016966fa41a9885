"""What a run keeps in its checkpoint beside the model. It is all replaced at once, so the parts always agree."""

import json
import logging
import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
from torch import Tensor

from edgenmt.runtime.bundle.storage import is_vacant
from edgenmt.runtime.errors import InputError
from edgenmt.toolkit.checkpoint import CHECKPOINT, Model, save_checkpoint
from edgenmt.toolkit.data.order import Position
from edgenmt.toolkit.errors import CheckpointError, TrainingError
from edgenmt.toolkit.training.config import as_toml, parse_values, plain_values
from edgenmt.toolkit.training.metrics import DevScore, Measurement, as_json_lines, draw_curves
from edgenmt.toolkit.training.recipe import Recipe
from edgenmt.toolkit.training.schedule import Plateau
from edgenmt.toolkit.training.settings import TrainingSettings


@dataclass
class RunState:
    position: Position
    plateau: Plateau = field(default_factory=Plateau)
    step: int = 0
    minutes: float = 0.0
    loss: float = 0.0  # summed since the last measurement,
    tokens: int = 0  # over this many target tokens
    best: DevScore | None = None
    history: list[Measurement] = field(default_factory=list)

    def serialize(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def parse(cls, content: bytes) -> "RunState":
        fields = json.loads(content)
        return cls(
            Position(**fields["position"]),
            Plateau(**fields["plateau"]),
            **{name: fields[name] for name in ("step", "minutes", "loss", "tokens")},
            best=fields["best"] and DevScore(**fields["best"]),
            history=[Measurement(**row) for row in fields["history"]],
        )


Status = Literal["unfinished", "finished", "diverged"]

RUN_VERSION = 2
_STATE_FILE = "resume.json"
_TENSORS_FILE = "resume.safetensors"


@dataclass(frozen=True)
class Record:
    """A checkpoint's account of the run that wrote it."""

    status: Status
    steps_done: int
    best: DevScore | None
    recipe: Recipe
    settings: dict[str, Any]
    fingerprints: dict[str, str]


class RunWriter:
    def __init__(self, settings: TrainingSettings, recipe: Recipe, fingerprints: Mapping[str, str]) -> None:
        self._folder = settings.out.resolve()  # now, since the working folder may be the one that is replaced
        self._settings, self._fp16 = plain_values(settings), settings.save_fp16
        self._recipe, self._fingerprints = recipe, fingerprints

    def save(self, best: Model, state: RunState, status: Status, tensors: dict[str, Tensor]) -> None:
        files = {"settings.toml": as_toml(self._settings), "metrics.jsonl": as_json_lines(state.history)}
        if state.history:
            title = f"{best.info.source_language} to {best.info.target_language}, {best.info.architecture}"
            files["curves.svg"] = draw_curves(state.history, title)
        if status == "unfinished":
            files |= {_STATE_FILE: state.serialize(), _TENSORS_FILE: safetensors.torch.save(tensors)}
        record = {
            "run_version": RUN_VERSION,
            "status": status,
            "steps_done": state.step,
            "step": state.best.step if state.best else state.step,
            "dev_perplexity": state.best and state.best.perplexity,
            "dev_accuracy": state.best and state.best.accuracy,
            "seed": self._settings["seed"],
            **asdict(self._recipe),
            "settings": self._settings,
            "fingerprints": self._fingerprints,
        }
        # A resumed run reads the best weights back, so until its end they keep every bit.
        fp16 = self._fp16 and status != "unfinished"
        save_checkpoint(best, self._folder, record, fp16=fp16, more_files=files, keep_others=True)


def read_record(folder: Path) -> Record | None:
    """None where there is no checkpoint, or one that is not from a run that could be resumed."""
    if is_vacant(folder):
        return None
    fields = CHECKPOINT.read_index(folder).get("training")
    if not isinstance(fields, dict) or "run_version" not in fields:
        return None
    try:
        if fields["run_version"] > RUN_VERSION:
            raise CheckpointError(f"{folder} holds a run of a newer release; upgrade edgenmt, or choose another --out")
        best = fields["dev_perplexity"] and DevScore(fields["step"], fields["dev_perplexity"], fields["dev_accuracy"])
        settings = parse_values(fields["settings"], folder / CHECKPOINT.index_file)
        return Record(
            fields["status"], fields["steps_done"], best, Recipe.parse(fields), settings, fields["fingerprints"]
        )
    except (LookupError, TypeError, AttributeError) as error:
        raise CHECKPOINT.damaged(folder / CHECKPOINT.index_file, "has no valid record of its run") from error


def read_progress(folder: Path) -> tuple[RunState, dict[str, Tensor]]:
    index = CHECKPOINT.read_index(folder)
    state = CHECKPOINT.parse_file(folder, index, _STATE_FILE, RunState.parse)
    return state, CHECKPOINT.parse_file(folder, index, _TENSORS_FILE, safetensors.torch.load)


logger = logging.getLogger(__name__)


class Saver:
    def __init__(self, writer: RunWriter, folder: Path, saved_step: int | None) -> None:
        self._writer, self._folder, self._saved_step = writer, folder, saved_step
        self._holds_other_model = saved_step is None and not is_vacant(folder)

    def save(self, best: Model, state: RunState, status: Status, tensors: dict[str, Tensor], *, may_fail: bool) -> None:
        """With `may_fail`, a run that has been saved before goes on, since space may be freed in time."""
        if self._holds_other_model and not state.best:
            return  # weights that were never scored do not replace a model
        try:
            self._writer.save(best, state, status, tensors)
        except (OSError, InputError) as error:
            cause = f"cannot write {self._folder}: {getattr(error, 'strerror', None) or error}"
            if self._saved_step is None:
                raise TrainingError(f"{cause}; make room there, or choose another --out") from error
            if not may_fail:
                raise TrainingError(
                    f"{cause}; it keeps step {self._saved_step:,}, so make room and --resume"
                ) from error
            logger.warning(f"{cause}; it keeps step {self._saved_step:,}, and training goes on, so make room there")
        else:
            self._saved_step, self._holds_other_model = state.step, False

    def outcome(self) -> str:
        if self._holds_other_model:
            return f"no weights had been scored yet, so {self._folder} keeps the model that it had"
        return f"to go on, run: edgenmt train --resume --out {shlex.quote(str(self._folder))}"
