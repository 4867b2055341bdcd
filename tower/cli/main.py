"""The command line: what can be typed, and nothing of how it is done."""

import os
import sys
from enum import StrEnum
from typing import Annotated

import typer

from tower.core.errors import TowerError
from tower.core.text import duration, line

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
daemon = typer.Typer(no_args_is_help=True, help="Start or stop the daemon that holds the orders.")
app.add_typer(daemon, name="daemon")


def _seconds(text: str) -> float:
    try:
        return duration(text)
    except TowerError as error:
        raise typer.BadParameter(str(error)) from None


Target = Annotated[
    str, typer.Argument(help="A thread's id or a unique start or end of it, all, provider:NAME or model:NAME.")
]
For = Annotated[
    float | None, typer.Option("--for", parser=_seconds, metavar="DURATION", help="Lapse after this long, as in 10m.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Runtimes = Annotated[list[str] | None, typer.Argument(metavar="[RUNTIME]...", help="By default, all that are found.")]


class Off(StrEnum):
    off = "off"


class Signal(StrEnum):
    freeze = "freeze"
    thaw = "thaw"
    end = "end"


@app.callback(invoke_without_command=True)
def screen(context: typer.Context, version: Annotated[bool, typer.Option("--version")] = False) -> None:
    """A control tower for swarms of coding agents. With no command, it opens the live screen."""
    if version:
        from importlib.metadata import version as installed

        print(f"tower {installed('swarm-tower')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from tower.cli import screens

        screens.live()


@app.command()
def demo() -> None:
    """Open the live screen on a simulated swarm, in a scratch folder."""
    from tower.cli import screens

    screens.demo()


@app.command()
def ls(
    history: Annotated[bool, typer.Option("--all", "-a", help="Add every ended swarm.")] = False, json: Json = False
) -> None:
    """Print the tree once."""
    from tower.cli import listing

    listing.threads(history, json)


@app.command()
def attach(runtimes: Runtimes = None, yes: Yes = False) -> None:
    """Install the hooks through which tower controls agents."""
    from tower.cli import hooking

    hooking.change(runtimes or [], attach=True, yes=yes)


@app.command()
def detach(runtimes: Runtimes = None, yes: Yes = False) -> None:
    """Remove the hooks again."""
    from tower.cli import hooking

    hooking.change(runtimes or [], attach=False, yes=yes)


@app.command()
def pause(target: Target, seconds: For = None) -> None:
    """Stop each thread at its next step."""
    from tower.cli import ordering

    ordering.give("pause", target, seconds=seconds)


@app.command()
def resume(target: Target) -> None:
    """Lift the pause or kill on a target."""
    from tower.cli import ordering

    ordering.give("resume", target)


@app.command()
def throttle(target: Target, limit: Annotated[str, typer.Argument(metavar="N|off")], seconds: For = None) -> None:
    """Let at most N threads call the model at once."""
    from tower.cli import ordering
    from tower.core.intents import parse_limit

    try:
        number = parse_limit(limit)
    except TowerError as error:
        raise typer.BadParameter(str(error)) from None
    ordering.give("throttle", target, number, off=number is None, seconds=seconds)


@app.command()
def serialize(target: Target, off: Annotated[Off | None, typer.Argument()] = None, seconds: For = None) -> None:
    """Let one thread work at a time."""
    from tower.cli import ordering

    ordering.give("serialize", target, off=off is not None, seconds=seconds)


@app.command()
def kill(target: Target, yes: Yes = False, seconds: For = None) -> None:
    """Stop threads and their commands, and keep them stopped until `resume`."""
    from tower.cli import ordering

    ordering.perform("kill", target, yes, seconds)


@app.command()
def process(signal: Signal, thread: Annotated[str, typer.Argument(help="Any thread in it.")], yes: Yes = False) -> None:
    """Freeze, thaw or end the whole process that hosts a thread. Needs no hooks."""
    from tower.cli import ordering

    ordering.perform(signal.value, thread, yes or signal == Signal.thaw)


@app.command()
def orders(json: Json = False) -> None:
    """List the standing orders."""
    from tower.cli import listing

    listing.orders(json)


@app.command()
def answer(
    thread: Annotated[str, typer.Argument(help="A thread that is asking.")],
    answers: Annotated[
        list[str] | None, typer.Argument(help="once, always or reject; or one text for each question.")
    ] = None,
) -> None:
    """Answer a pending permission or question, on a runtime that allows it."""
    from tower.cli import ordering

    ordering.answer(thread, answers or [])


@app.command()
def doctor() -> None:
    """Check each runtime: its version, logs, hooks and own limits."""
    from tower.cli import doctor

    doctor.examine()


@app.command()
def undo() -> None:
    """Take back the last order."""
    from tower.cli import ordering

    ordering.undo()


@daemon.command()
def start() -> None:
    """Start it in the background, and return once it serves."""
    from tower.cli import serving

    serving.start()


@daemon.command()
def stop() -> None:
    """Release every hold and stop. Orders are kept for the next start."""
    from tower.cli import serving

    serving.stop()


@daemon.command()
def run() -> None:
    """Run it in the foreground."""
    from tower.cli import serving

    serving.run()


def main() -> None:
    try:
        app(prog_name="tower")
    except TowerError as error:
        sys.exit(f"tower: {line(str(error), 1000)}")
    except BrokenPipeError:
        # As in `tower ls | head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(f"tower: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
