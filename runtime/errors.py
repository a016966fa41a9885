"""Every error that edgenmt raises on purpose. Each message is one line with the cause and the remedy."""


class EdgeNMTError(Exception):
    """Base class of edgenmt's errors."""


class InputError(EdgeNMTError, ValueError):
    """A text, file or option that the caller gave cannot be used."""


class BundleError(InputError):
    """A bundle is missing, damaged or from a newer release."""


class CpuOnlyError(BundleError):
    """A GPU backend was asked for an int8 bundle."""


class BackendError(EdgeNMTError, RuntimeError):
    """The backend that was asked for cannot run."""


class MissingExtraError(EdgeNMTError, ImportError):
    """An optional dependency is not installed."""


class TranslationTimeoutError(EdgeNMTError, TimeoutError):
    """A call ran past its `timeout`."""
