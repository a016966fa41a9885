"""Saves a run into its checkpoint folder and reads it back. A save replaces all files at once, so they always agree."""

import json
import logging
import shlex
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import tomlkit
from torch import Tensor

from edgenmt.runtime.bundle.storage import is_vacant
from edgenmt.runtime.errors import InputError
from edgenmt.toolkit.checkpoint import CHECKPOINT, Model, save_checkpoint
from edgenmt.toolkit.data.batching import DataPosition
from edgenmt.toolkit.errors import CheckpointError, TrainingError
from edgenmt.toolkit.training.metrics import MetricsEntry, ValidationScore, draw_curves
from edgenmt.toolkit.training.schedule import Plateau
from edgenmt.toolkit.training.settings import OptimizerConfig, Recipe, TrainingSettings

logger = logging.getLogger(__name__)

Status = Literal["unfinished", "finished", "diverged"]

RUN_VERSION = 3
READER_VERSION = 2  # rises when a correction makes some corpus file give other pairs
_STATE_FILE = "resume.json"
_TENSORS_FILE = "resume.safetensors"
# The stored name of each field of `OptimizerConfig`.
_OPTIMIZER_KEYS = ["is_course" if name == "cs224n" else name for name in OptimizerConfig._fields]
_VERSION_1_OPTIMIZER = {"whitens": False, "sampled_tokens": 0}  # it had neither feature, and stored neither key


@dataclass
class RunState:
    """How far a run has come: everything but tensors that resuming needs. It is stored as resume.json."""

    position: DataPosition
    plateau: Plateau = field(default_factory=Plateau)
    step: int = 0
    minutes: float = 0.0
    loss: float = 0.0  # the training loss, summed since the last validation
    tokens: int = 0  # the target tokens in that sum
    best: ValidationScore | None = None
    history: list[MetricsEntry] = field(default_factory=list)

    @classmethod
    def parse(cls, content: bytes) -> "RunState":
        fields = json.loads(content)
        return cls(
            DataPosition(**fields["position"]),
            Plateau(**fields["plateau"]),
            **{name: fields[name] for name in ("step", "minutes", "loss", "tokens")},
            best=fields["best"] and ValidationScore(**fields["best"]),
            history=[MetricsEntry(**row) for row in fields["history"]],
        )


@dataclass(frozen=True)
class RunRecord:
    """What checkpoint.json says about a run. The defaults describe one that has not been saved yet."""

    recipe: Recipe
    settings: dict[str, Any]  # as `config.plain_values` gives them
    fingerprints: dict[str, str]  # SHA-256 of the training pairs, the dev pairs and the `--init` weights
    status: Status = "unfinished"
    steps_done: int | None = None
    best: ValidationScore | None = None
    reader_version: int = READER_VERSION


def read_record(folder: Path) -> RunRecord | None:
    """Read the record of the run that wrote a checkpoint. Return None if there is no checkpoint or no record."""
    fields = None if is_vacant(folder) else CHECKPOINT.read_index(folder).get("training")
    if not isinstance(fields, dict) or "run_version" not in fields:
        return None
    try:
        if fields["run_version"] > RUN_VERSION:
            raise CheckpointError(f"{folder} holds a run of a newer release; upgrade edgenmt, or choose another --out")
        stored = _VERSION_1_OPTIMIZER | fields["method"] | {"adam_betas": tuple(fields["method"]["adam_betas"])}
        values = (
            Recipe._field_defaults
            | fields
            | {"optimizer": OptimizerConfig._make(stored[key] for key in _OPTIMIZER_KEYS)}
        )
        recipe = Recipe._make(values[name] for name in Recipe._fields)
        perplexity = fields["dev_perplexity"]
        best = perplexity and ValidationScore(fields["step"], perplexity, fields["dev_accuracy"])
        settings = {**fields["settings"]}
        return RunRecord(
            recipe,
            settings,
            fields["fingerprints"],
            fields["status"],
            fields["steps_done"],
            best,
            fields.get("reader_version", 1),
        )
    except (LookupError, TypeError) as error:
        raise CHECKPOINT.damaged(folder / CHECKPOINT.index_file, "has no valid record of its run") from error


def read_state(folder: Path) -> tuple[RunState, dict[str, Tensor]]:
    """Read an unfinished run's progress, and its weights, optimiser state and random states."""
    index = CHECKPOINT.read_index(folder)
    state = CHECKPOINT.parse_file(folder, index, _STATE_FILE, RunState.parse)
    return state, CHECKPOINT.parse_file(folder, index, _TENSORS_FILE, safetensors.torch.load)


class RunWriter:
    """Saves the best model so far into `--out`, with the run's settings, metrics and the state to resume from."""

    def __init__(self, settings: TrainingSettings, record: RunRecord) -> None:
        self._settings = settings
        self._record = record
        self._folder = settings.out.resolve()  # now, since the working folder may be the one that is replaced
        self._saved_step = record.steps_done
        self._holds_other_model = record.steps_done is None and not is_vacant(settings.out)

    def save(self, best: Model, state: RunState, status: Status, tensors: dict[str, Tensor], *, may_fail: bool) -> None:
        """Save the run. With `may_fail`, a failure is only a warning if an earlier save exists."""
        if self._holds_other_model and not state.best:
            return  # weights that were never validated do not replace a model
        try:
            self._write(best, state, status, tensors)
        except (OSError, InputError) as error:
            cause = f"cannot write {self._settings.out}: {getattr(error, 'strerror', None) or error}"
            if self._saved_step is None:
                raise TrainingError(f"{cause}; make room there, or choose another --out") from error
            cause += f"; it keeps step {self._saved_step:,}"
            if not may_fail:
                raise TrainingError(f"{cause}, so make room and --resume") from error
            logger.warning(f"{cause}, and training goes on, so make room there")
        else:
            self._saved_step = state.step
            self._holds_other_model = False

    def resume_hint(self) -> str:
        """Tell a user who stopped the run how to continue it, or why nothing was saved."""
        if self._holds_other_model:
            return f"no weights had been validated yet, so {self._settings.out} keeps the model that it had"
        return f"to go on, run: edgenmt train --resume --out {shlex.quote(str(self._settings.out))}"

    def _write(self, best: Model, state: RunState, status: Status, tensors: dict[str, Tensor]) -> None:
        files = {
            # A file's name need not be valid text.
            "settings.toml": tomlkit.dumps(self._record.settings).encode(errors="backslashreplace"),
            "metrics.jsonl": "".join(f"{entry.as_json()}\n" for entry in state.history).encode(),
        }
        if state.history:
            title = f"{best.info.source_language} to {best.info.target_language}, {best.info.architecture}"
            files["curves.svg"] = draw_curves(state.history, title)
        if status == "unfinished":
            files |= {_STATE_FILE: json.dumps(asdict(state)).encode(), _TENSORS_FILE: safetensors.torch.save(tensors)}
        recipe = self._record.recipe._asdict()
        recipe["method"] = dict(zip(_OPTIMIZER_KEYS, recipe.pop("optimizer"), strict=True))
        fields = {
            "run_version": RUN_VERSION,
            "status": status,
            "steps_done": state.step,
            "step": state.best.step if state.best else state.step,
            "dev_perplexity": state.best and state.best.perplexity,
            "dev_accuracy": state.best and state.best.accuracy,
            "seed": self._settings.seed,
            **recipe,
            "settings": self._record.settings,
            "fingerprints": self._record.fingerprints,
            "reader_version": READER_VERSION,
        }
        # A resumed run reads the best weights back, so they stay in fp32 until the run ends.
        fp16 = self._settings.save_fp16 and status != "unfinished"
        save_checkpoint(best, self._folder, fields, fp16=fp16, more_files=files, keep_others=True)
