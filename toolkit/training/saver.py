"""Saves a run so that neither a full disk nor a false start costs what is already there."""

import logging
import shlex
from pathlib import Path

from torch import Tensor

from edgenmt.runtime.bundle.storage import is_vacant
from edgenmt.runtime.errors import InputError
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.errors import TrainingError
from edgenmt.toolkit.training.run_state import RunState
from edgenmt.toolkit.training.run_store import RunWriter, Status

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
