"""The one exception whose text is meant for the operator."""


class TowerError(Exception):
    """Something could not be done. The message is one line that names the cause."""

    def __init__(self, message: str, is_report: bool = False) -> None:
        """Only a report has more lines: they list what was found."""
        super().__init__(message)
        self.is_report = is_report
