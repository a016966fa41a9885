"""Runs a bundle. These names are edgenmt's whole public Python interface; every submodule is private."""

from edgenmt.runtime.errors import BackendError, BundleError, EdgeNMTError, InputError, TranslationTimeoutError
from edgenmt.runtime.results import Hypothesis, Segment, Translation, TranslationWarning
from edgenmt.runtime.translator import Translator

__all__ = [
    "BackendError",
    "BundleError",
    "EdgeNMTError",
    "Hypothesis",
    "InputError",
    "Segment",
    "Translation",
    "TranslationTimeoutError",
    "TranslationWarning",
    "Translator",
]
