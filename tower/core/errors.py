"""The one exception whose text is meant for the operator."""


class TowerError(Exception):
    """Something could not be done. The message is one line that names the cause."""
