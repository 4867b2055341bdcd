"""The command line: what can be typed, and nothing of how it is done."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tower.cli.common import invocation
from tower.cli.parser import examples, groups, order_commands
from tower.cli.parser.options import Json, Target, Yes
from tower.core.errors import TowerError

app = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(order_commands.app)
app.add_typer(groups.host_app, name="host")
app.add_typer(groups.daemon_app, name="daemon")

_OF_ONE_MACHINE = ("attach", "detach", "doctor", "du", "daemon", "run", "recover", "status", "config")
"""With --host, these run there as they were typed. The others go through the fleet."""
_ONLY_LOOKING = ("demo", "ls", "replay", "export", "report", "orders", "du", "review", "doctor", "status", "events")
_SWARM = "Any thread of it, by a unique start or end of its id; or a file from `tower export`."
Runtimes = Annotated[list[str] | None, typer.Argument(metavar="[RUNTIME]...", help="By default, all that are found.")]


class Signal(StrEnum):
    freeze = "freeze"
    thaw = "thaw"
    end = "end"


@app.callback(invoke_without_command=True)
def screen(
    context: typer.Context,
    hosts: Annotated[
        list[str] | None,
        typer.Option("--host", metavar="HOST", help="Reach this host by SSH. It can be repeated."),
    ] = None,
    seen_as: Annotated[str | None, typer.Option("--as", hidden=True)] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Only look: take away every control.")] = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A control tower for swarms of coding agents. With no command, it opens the live screen."""
    invocation.seen_as, invocation.read_only = seen_as, read_only
    if read_only and context.invoked_subcommand not in (None, *_ONLY_LOOKING):
        raise typer.BadParameter(f"{context.invoked_subcommand} can change things, which --read-only rules out")
    if hosts:
        _aim(hosts, context.invoked_subcommand)
    if version:
        from importlib.metadata import version as installed

        print(f"tower {installed('swarm-tower')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from tower.cli import screen

        screen.live()


def _aim(hosts: list[str], command: str | None) -> None:
    from tower.core.view.hosts import LOCAL, checked

    try:
        invocation.hosts = list(dict.fromkeys(map(checked, hosts)))
    except TowerError as error:
        raise typer.BadParameter(str(error)) from None
    if command in _OF_ONE_MACHINE and invocation.hosts != [LOCAL]:
        from tower.cli import host

        words = sys.argv[1:]
        while words[0].startswith("--"):
            del words[: 2 if words[0] == "--host" else 1]
        if (status := host.pass_on(words)) or LOCAL not in hosts:
            raise typer.Exit(status)
        invocation.hosts = [LOCAL]


@app.command(hidden=True)
def bridge() -> None:
    import asyncio

    from tower.fleet import bridge

    asyncio.run(bridge.serve())


@app.command()
def demo() -> None:
    """Open the live screen on a simulated swarm, in a scratch folder."""
    from tower.cli import screen

    screen.demo()


@app.command()
def ls(
    history: Annotated[bool, typer.Option("--all", "-a", help="Add every ended swarm.")] = False,
    json: Json = False,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="As it was then, as in 2026-03-01T14:30.")] = None,
    source: Annotated[Path | None, typer.Option("--from", metavar="FILE", help="Read an exported swarm.")] = None,
) -> None:
    """Print the tree once."""
    from tower.cli import ls

    ls.threads(history, json, at, source)


@app.command()
def status() -> None:
    """Print one line for tmux's status bar. It starts no daemon."""
    from tower.cli import status

    status.show()


@app.command()
def events(json: Json = False) -> None:
    """Print what happens, and each alert, until interrupted."""
    from tower.cli import events

    events.follow(json)


@app.command()
def config(init: Annotated[bool, typer.Option("--init", help="Write a commented starter file.")] = False) -> None:
    """Print the settings in force."""
    from tower.cli import config

    config.write_starter() if init else config.show()


@app.command()
def replay(swarm: Annotated[str | None, typer.Argument(metavar="[SWARM|FILE]", help=_SWARM)] = None) -> None:
    """Play a past swarm. With no argument, list them."""
    from tower.cli import screen

    screen.replay(swarm)


@app.command()
def export(
    swarm: Annotated[str, typer.Argument(metavar="SWARM|FILE", help=_SWARM)],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Such as night.tower.")],
    with_text: Annotated[bool, typer.Option("--with-text", help="Add tasks, answers and commands.")] = False,
) -> None:
    """Write a swarm to one file, which replays anywhere."""
    from tower.cli import export

    export.export(swarm, output, with_text)


@app.command()
def report(
    swarm: Annotated[str, typer.Argument(metavar="SWARM|FILE", help=_SWARM)],
    json: Json = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
) -> None:
    """Print a post-mortem: where a swarm's tokens and time went."""
    if json and markdown:
        raise typer.BadParameter("choose --json or --markdown")
    from tower.cli import report

    report.report(swarm, json, markdown)


@app.command()
def attach(runtimes: Runtimes = None, yes: Yes = False) -> None:
    """Install the hooks through which tower controls agents."""
    from tower.cli import attach

    attach.change(runtimes or [], attach=True, yes=yes)


@app.command()
def detach(runtimes: Runtimes = None, yes: Yes = False) -> None:
    """Remove the hooks again."""
    from tower.cli import attach

    attach.change(runtimes or [], attach=False, yes=yes)


@app.command()
def process(signal: Signal, thread: Annotated[str, typer.Argument(help="Any thread in it.")], yes: Yes = False) -> None:
    """Freeze, thaw or end the whole process that hosts a thread. Needs no hooks."""
    from tower.cli import control

    control.perform(signal.value, thread, yes or signal == Signal.thaw)


@app.command()
def orders(json: Json = False) -> None:
    """List the standing orders."""
    from tower.cli import orders

    orders.orders(json)


@app.command()
def du(json: Json = False) -> None:
    """List the size of the logs by swarm. It deletes nothing."""
    from tower.cli import du

    du.report(json)


@app.command()
def answer(
    thread: Annotated[str, typer.Argument(help="A thread that is asking.")],
    answers: Annotated[
        list[str] | None, typer.Argument(help="once, always or reject; or one text for each question.")
    ] = None,
) -> None:
    """Approve a held call, or answer a question. Only some runtimes take answers to their own."""
    from tower.cli import control

    control.answer(thread, answers or [])


@app.command()
def review(target: Target, json: Json = False) -> None:
    """Show each thread's diff, last test, answer and verdict."""
    from tower.cli import review

    review.review(target, json)


@app.command()
def accept(target: Target) -> None:
    """Mark the threads that have ended as reviewed and accepted. It changes no file."""
    from tower.cli import review

    review.repair("accept", target, yes=True)


@app.command()
def revert(thread: Annotated[str, typer.Argument(help="Not its children.")], yes: Yes = False) -> None:
    """Take one thread's changes out of the files. It shows the diff and asks."""
    from tower.cli import review

    review.repair("revert", thread, yes)


@app.command()
def recover(path: Annotated[str, typer.Argument(help="A file that was overwritten.")], yes: Yes = False) -> None:
    """Show a file's overwritten lines, and merge them back."""
    from tower.cli import review

    review.recover(path, yes)


@app.command()
def run(
    plan: Annotated[str, typer.Argument(metavar="PLAN.toml")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the waves, and start nothing.")] = False,
    restart: Annotated[bool, typer.Option("--restart", help="Run every task again, on a new branch.")] = False,
    json: Json = False,
) -> None:
    """Run a plan of tasks in waves. Each gets a git worktree of its own."""
    from tower.cli import run

    raise typer.Exit(run.run(plan, dry_run, restart, json))


@app.command()
def doctor() -> None:
    """Check each runtime: its version, logs, hooks and own limits."""
    from tower.cli import doctor

    doctor.examine()


@app.command()
def undo() -> None:
    """Take back the last order, accept, revert or recovery."""
    from tower.cli import control

    control.undo()


examples.add_to(app, order_commands.app, groups.host_app)
