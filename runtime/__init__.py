"""Runs a bundle. These names are edgenmt's whole public Python interface; every submodule is private."""

import logging

from edgenmt.runtime.errors import BackendError, BundleError, EdgeNMTError, InputError, TranslationTimeoutError
from edgenmt.runtime.results import Hypothesis, ScoringResult, Segment, Translation, TranslationWarning
from edgenmt.runtime.translator import Translator

# Otherwise Python would print warnings for a host that has not set logging up.
logging.getLogger("edgenmt").addHandler(logging.NullHandler())

__all__ = [
    "BackendError",
    "BundleError",
    "EdgeNMTError",
    "Hypothesis",
    "InputError",
    "ScoringResult",
    "Segment",
    "Translation",
    "TranslationTimeoutError",
    "TranslationWarning",
    "Translator",
]
