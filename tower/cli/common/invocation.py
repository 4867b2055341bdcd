"""This module holds the options that came before the command. Every run imports it, so it must stay light."""

from contextlib import ExitStack

hosts: list[str] = []
"""These are the hosts that were named with --host."""
seen_as: str | None = None
"""When the command came over SSH, this is the name by which the other end knows this machine."""
read_only = False
tolerates_bad_config = False
"""Commands that control agents set this, since a typo in the config must never keep the operator from stopping one."""
cleanup = ExitStack()
"""This is closed when the command ends."""
