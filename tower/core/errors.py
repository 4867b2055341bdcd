"""This module defines the one exception whose text is meant for the operator."""


class TowerError(Exception):
    """A TowerError says that something could not be done. Its message is one line that names the cause."""

    def __init__(self, message: str, is_report: bool = False) -> None:
        """With `is_report`, the message may have more lines, which list what was found."""
        super().__init__(message)
        self.is_report = is_report
