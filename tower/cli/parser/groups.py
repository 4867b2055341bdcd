"""What can be typed after `tower host` and `tower daemon`."""

from typing import Annotated

import typer

from tower.cli.parser.options import Json, Yes

daemon_app = typer.Typer(no_args_is_help=True, help="Start or stop the daemon that holds the orders.")
host_app = typer.Typer(no_args_is_help=True, help="Set up the hosts that tower reaches by SSH.")

Host = Annotated[str, typer.Argument(metavar="HOST", help="As you would give it to ssh.")]


@host_app.command()
def add(name: Host, yes: Yes = False) -> None:
    """Install this tower in a host's home folder, and put the host in the config."""
    from tower.cli import host

    host.add(name, yes)


@host_app.command("list")
def list_hosts(json: Json = False) -> None:
    """List the hosts of the config, and check each."""
    from tower.cli import host

    host.list_all(json)


@host_app.command()
def remove(
    name: Host,
    uninstall: Annotated[bool, typer.Option("--uninstall", help="Also detach there, and delete tower.")] = False,
) -> None:
    """Take a host out of the config."""
    from tower.cli import host

    host.remove(name, uninstall)


@daemon_app.command()
def start() -> None:
    """Start it in the background, and return once it serves."""
    from tower.cli import daemon

    daemon.start()


@daemon_app.command()
def stop() -> None:
    """Release every hold and stop. Orders are kept for the next start."""
    from tower.cli import daemon

    daemon.stop()


@daemon_app.command("run")
def serve() -> None:
    """Run it in the foreground."""
    from tower.cli import daemon

    daemon.run()
