"""What the options before the command said, and what is to be closed after it. Every run imports this."""

from contextlib import ExitStack

hosts: list[str] = []
"""Those named with --host."""
seen_as: str | None = None
"""On a remote host: the name by which the other end knows it."""
read_only = False
tolerates_bad_config = False
"""Commands that control agents set this, since a typo in the config must never keep the operator from stopping one."""
cleanup = ExitStack()
