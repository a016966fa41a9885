"""A request that is not served."""


class Refusal(Exception):
    """Its message goes to the caller, and never to the log."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status
