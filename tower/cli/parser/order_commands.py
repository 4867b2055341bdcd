"""This module declares the commands that give an order. The screen's command line parses their words alike."""

from typing import TYPE_CHECKING, Annotated

import typer

from tower.cli.parser.options import For, Hours, Shared, Target, Yes
from tower.core.errors import TowerError
from tower.core.text import line

if TYPE_CHECKING:
    from tower.core.orders.intent import Intent

app = typer.Typer()


def _parse_intent(words: list[str | None], seconds: str | None = None, **options: str | None) -> "Intent":
    from tower.core.orders import parse

    named = {name.replace("_", "-"): value for name, value in options.items()} | {"for": seconds}
    try:
        return parse.intent([line(word) for word in words if word is not None], named)
    except TowerError as error:
        raise typer.BadParameter(str(error)) from None


def _switch(is_given: bool) -> str | None:
    """A switch is passed on as an option with an empty value."""
    return "" if is_given else None


def _give(words: list[str | None], seconds: str | None = None, **options: str | None) -> None:
    from tower.cli import control

    control.give(_parse_intent(words, seconds, **options))


@app.command()
def pause(target: Target, seconds: For = None) -> None:
    """Pause each thread before its next step."""
    _give(["pause", target], seconds)


@app.command()
def resume(target: Target) -> None:
    """Lift the pause, kill or quota hold on a target."""
    _give(["resume", target])


@app.command()
def throttle(
    target: Target,
    limit: Annotated[str, typer.Argument(metavar="N|auto|off")],
    hours: Hours = None,
    shared: Shared = False,
    seconds: For = None,
) -> None:
    """Let at most N threads call the model at once. With auto, N follows the provider's rate-limit replies."""
    _give(["throttle", target, limit], seconds, hours=hours, shared=_switch(shared))


@app.command()
def rate(
    target: Target,
    limit: Annotated[str, typer.Argument(metavar="N|off")],
    hours: Hours = None,
    shared: Shared = False,
    seconds: For = None,
) -> None:
    """Let at most N model requests go out in any minute."""
    _give(["rate", target, limit], seconds, hours=hours, shared=_switch(shared))


@app.command()
def quota(
    target: Annotated[str, typer.Argument(metavar="provider:NAME")],
    percent: Annotated[str, typer.Argument(metavar="PERCENT|off")],
    seconds: For = None,
) -> None:
    """Hold a provider's threads once this much of its subscription is used, until that is reset."""
    _give(["quota", target, percent], seconds)


@app.command()
def serialize(
    target: Target, off: Annotated[str | None, typer.Argument(metavar="off")] = None, seconds: For = None
) -> None:
    """Let one thread work at a time."""
    _give(["serialize", target, off], seconds)


@app.command()
def waves(
    target: Target,
    size: Annotated[
        str, typer.Argument(metavar="N|next|off", help="The size of a wave. `next` starts a waiting wave.")
    ],
    gap: Annotated[str | None, typer.Option(metavar="DURATION", help="Wait this long between two waves.")] = None,
    confirm: Annotated[bool | None, typer.Option(help="Ask for confirmation before each wave.")] = None,
    seconds: For = None,
) -> None:
    """Start each parent's children N at a time. The next N start when those have ended."""
    switches = {"confirm": _switch(confirm is True), "no_confirm": _switch(confirm is False)}
    _give(["waves", target, size], seconds, gap=gap, **switches)


@app.command()
def budget(
    target: Target,
    words: Annotated[list[str] | None, typer.Argument(metavar="off|default|5M tokens")] = None,
    tokens: Annotated[str | None, typer.Option(metavar="N", help="Pause at this many tokens, such as 5M.")] = None,
    usd: Annotated[str | None, typer.Option(metavar="X", help="Pause at this cost in dollars.")] = None,
    spawns: Annotated[str | None, typer.Option(metavar="N", help="Refuse spawns past this many.")] = None,
    depth: Annotated[str | None, typer.Option(metavar="N", help="Refuse spawns deeper than this.")] = None,
    tool_calls: Annotated[str | None, typer.Option(metavar="N", help="Hold tool calls past this many.")] = None,
    log_bytes: Annotated[str | None, typer.Option(metavar="SIZE", help="Pause at this log size, such as 2GiB.")] = None,
    per: Annotated[str | None, typer.Option(metavar="day", help="Sum all swarms in the target, each day.")] = None,
    shared: Shared = False,
    seconds: For = None,
) -> None:
    """Set a budget. Limits that are not named stay as they are, and the value `off` removes one."""
    caps = {"tokens": tokens, "usd": usd, "spawns": spawns, "depth": depth}
    caps |= {"tool_calls": tool_calls, "log_bytes": log_bytes}
    _give(["budget", target, *(words or ())], seconds, **caps, per=per, shared=_switch(shared))


@app.command()
def tools(
    target: Target,
    tool_class: Annotated[str, typer.Argument(metavar="read|write|shared|external")],
    limit: Annotated[str, typer.Argument(metavar="N|ask|off")],
    seconds: For = None,
) -> None:
    """Limit a class of tool calls. At most N run at once, or each waits for your approval."""
    _give(["tools", target, tool_class, limit], seconds)


@app.command()
def guard(target: Target, mode: Annotated[str, typer.Argument(metavar="warn|protect")], seconds: For = None) -> None:
    """Refuse writes that would lose another thread's work. With warn, they are only reported."""
    _give(["guard", target, mode], seconds)


@app.command()
def model(target: Target, name: Annotated[str, typer.Argument(metavar="NAME|off")], seconds: For = None) -> None:
    """Set the model of the children that are spawned from now on."""
    _give(["model", target, name], seconds)


@app.command()
def kill(
    target: Target,
    yes: Yes = False,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Tell the parent this, instead of telling it not to restart the child.")
    ] = "",
    seconds: For = None,
) -> None:
    """Stop threads and their commands. They stay stopped until `resume`."""
    from tower.cli import control

    intent = _parse_intent(["kill", target], seconds)
    control.perform("kill", target, yes, intent.seconds, reason)
