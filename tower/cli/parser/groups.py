"""This module declares the subcommands of `tower host` and `tower daemon`."""

from typing import Annotated

import typer

from tower.cli.parser.options import Json, Yes

daemon_app = typer.Typer(no_args_is_help=True, help="Start or stop the daemon that enforces the orders.")
host_app = typer.Typer(no_args_is_help=True, help="Set up the hosts that tower reaches by SSH.")

HostName = Annotated[str, typer.Argument(metavar="HOST", help="The host, as you would name it to ssh.")]


@host_app.command()
def add(name: HostName, yes: Yes = False) -> None:
    """Install this tower in a host's home folder, and put the host in the config."""
    from tower.cli import host

    host.add(name, yes)


@host_app.command("list")
def list_hosts(json: Json = False) -> None:
    """List the hosts of the config, and check that each answers."""
    from tower.cli import host

    host.list_all(json)


@host_app.command()
def remove(
    name: HostName,
    uninstall: Annotated[
        bool, typer.Option("--uninstall", help="Also remove the hooks and tower from the host.")
    ] = False,
) -> None:
    """Take a host out of the config."""
    from tower.cli import host

    host.remove(name, uninstall)


@daemon_app.command()
def start() -> None:
    """Start the daemon in the background, and return once it is ready."""
    from tower.cli import daemon

    daemon.start()


@daemon_app.command()
def stop() -> None:
    """Release every hold and stop the daemon. Orders are kept for the next start."""
    from tower.cli import daemon

    daemon.stop()


@daemon_app.command("run")
def serve() -> None:
    """Run the daemon in the foreground."""
    from tower.cli import daemon

    daemon.run()
