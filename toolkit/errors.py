"""Errors of training."""

from edgenmt.runtime.errors import EdgeNMTError, InputError


class CorpusError(InputError):
    """The parallel text cannot be trained on."""


class CheckpointError(InputError):
    """A checkpoint is missing, damaged or from a newer release."""


class TrainingError(EdgeNMTError, RuntimeError):
    """Training could not go on."""
