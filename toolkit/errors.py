"""The errors that reading corpora, loading checkpoints and training raise."""

from edgenmt.runtime.errors import EdgeNMTError, InputError


class CorpusError(InputError):
    """The parallel text cannot be trained on."""


class CheckpointError(InputError):
    """A checkpoint is missing, damaged or from a newer release."""


class TrainingError(EdgeNMTError, RuntimeError):
    """Training could not go on."""


class TrainingInterrupted(TrainingError):
    """A signal such as Ctrl-C stopped the training run."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number  # as a shell reports a process that the signal ended
