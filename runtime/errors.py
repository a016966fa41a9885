"""Every error that edgenmt raises on purpose. Each message is one line with the cause and the remedy."""


class EdgeNMTError(Exception):
    """Base class of edgenmt's errors."""


class InputError(EdgeNMTError, ValueError):
    """A text, file or option that the caller gave cannot be used."""


class UnknownOptionError(InputError, TypeError):
    """A call was given a keyword that is no option."""


class BundleError(InputError):
    """A bundle is missing, damaged, from a newer release, or int8 on a GPU backend."""


class BackendError(EdgeNMTError, RuntimeError):
    """The backend that was asked for cannot run."""


class MissingExtraError(EdgeNMTError, ImportError):
    """An optional dependency is not installed."""


class TranslationTimeoutError(EdgeNMTError, TimeoutError):
    """A call ran past its `timeout`."""
