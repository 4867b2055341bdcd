"""This module declares the options that come before a command, and says what they mean for each command."""

import sys
from typing import Annotated

import typer

from tower.cli.common import invocation
from tower.core.errors import TowerError

_FORWARDED_COMMANDS = (
    "attach", "detach", "doctor", "du", "clean", "restore", "daemon", "run", "recover", "status", "config",
)  # fmt: skip
"""With --host, these commands run on that host as they were typed. The others send requests through the fleet."""
_READ_ONLY_COMMANDS = (
    "demo", "ls", "replay", "export", "report", "orders", "du", "review", "doctor", "status", "metrics", "events",
    "log", "wait", "search", "spend",
)  # fmt: skip
"""--read-only refuses every command that is not listed here."""


def apply(
    context: typer.Context,
    hosts: Annotated[
        list[str] | None,
        typer.Option("--host", metavar="HOST", help="Reach this host by SSH. It can be repeated."),
    ] = None,
    seen_as: Annotated[str | None, typer.Option("--as", hidden=True)] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Watch only, with every control disabled.")] = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Watch and control coding agents and their sub-agents. With no command, tower opens the live screen."""
    invocation.seen_as = seen_as
    invocation.read_only = read_only
    if read_only and context.invoked_subcommand not in (None, *_READ_ONLY_COMMANDS):
        raise typer.BadParameter(f"{context.invoked_subcommand} can change things, so --read-only does not allow it")
    if hosts:
        _select_hosts(hosts, context.invoked_subcommand)
    if version:
        from importlib.metadata import version as installed

        print(f"tower {installed('swarm-tower')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from tower.cli import screen

        screen.live()


def _select_hosts(hosts: list[str], command: str | None) -> None:
    """Notes the hosts of --host. A forwarded command runs on the remote ones now, and here only if `local` is named."""
    from tower.core.view.hosts import LOCAL, checked

    try:
        invocation.hosts = list(dict.fromkeys(map(checked, hosts)))
    except TowerError as error:
        raise typer.BadParameter(str(error)) from None
    is_forwarded = command in _FORWARDED_COMMANDS or (command == "report" and any(map(is_plan, sys.argv)))
    if is_forwarded and invocation.hosts != [LOCAL]:
        from tower.cli import host

        status = host.forward(_without_global_options(sys.argv[1:]))
        if status or LOCAL not in hosts:
            raise typer.Exit(status)
        invocation.hosts = [LOCAL]


def _without_global_options(words: list[str]) -> list[str]:
    while words[0].startswith("--"):
        takes_value = words[0] == "--host"
        words = words[2:] if takes_value else words[1:]
    return words


def is_plan(name: str) -> bool:
    return name.lower().endswith(".toml")
