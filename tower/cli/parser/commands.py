"""This module declares the commands that are neither an order nor part of a group."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tower.cli.common import invocation
from tower.cli.parser import examples, global_options, groups, order_commands
from tower.cli.parser.options import Json, Target, Yes
from tower.cli.parser.sections import SectionedGroup
from tower.core.errors import TowerError

app = typer.Typer(cls=SectionedGroup, pretty_exceptions_enable=False, rich_markup_mode=None)
app.callback(invoke_without_command=True)(global_options.apply)
app.add_typer(order_commands.app)
app.add_typer(groups.host_app, name="host")
app.add_typer(groups.daemon_app, name="daemon")

_SWARM_HELP = "The id of any thread in the swarm, or a unique start or end of it. Or a file from `tower export`."
PlanFolder = Annotated[
    Path | None, typer.Option("--in", metavar="FOLDER", help="The folder of the plan's runs. By default, this one.")
]
Sent = Annotated[bool, typer.Option("--sent", hidden=True)]
"""This says that a plan from another machine follows on standard input."""
Runtimes = Annotated[list[str] | None, typer.Argument(metavar="RUNTIME", help="By default, every one found.")]


class ProcessAction(StrEnum):
    """A ProcessAction is what `tower process` does to a whole process."""

    freeze = "freeze"
    thaw = "thaw"
    end = "end"


class Grouping(StrEnum):
    """A Grouping is what each row of `tower spend` stands for."""

    day = "day"
    week = "week"
    month = "month"
    project = "project"
    model = "model"
    runtime = "runtime"
    host = "host"


@app.command(hidden=True)
def bridge() -> None:
    """Serve this machine on standard input and output, for a tower that has logged in by SSH."""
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
    history: Annotated[bool, typer.Option("--all", "-a", help="Include every ended swarm.")] = False,
    json: Json = False,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="Show a past time, such as 2026-03-01T14:30.")] = None,
    source: Annotated[Path | None, typer.Option("--from", metavar="FILE", help="Read an exported swarm.")] = None,
) -> None:
    """Print the tree once."""
    from tower.cli import ls

    ls.print_threads(history, json, at, source)


@app.command()
def status() -> None:
    """Print a one-line summary of all hosts, for tmux's status bar. It starts no daemon."""
    from tower.cli import status

    # A command that came over SSH, or has `--host local`, is meant for this machine alone.
    status.show(is_local_only=bool(invocation.seen_as or invocation.hosts))


@app.command()
def metrics() -> None:
    """Print Prometheus text, for a textfile collector. It opens no port and starts no daemon."""
    from tower.cli import metrics

    metrics.show()


@app.command()
def events(json: Json = False) -> None:
    """Print changes and alerts as they happen, until interrupted."""
    from tower.cli import events

    events.follow(json)


@app.command()
def log(
    thread: Annotated[str, typer.Argument(metavar="THREAD", help="A thread's id, or a unique start or end of it.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing until interrupted.")] = False,
    tail: Annotated[
        int | None,
        typer.Option("--tail", "-n", min=0, metavar="N", help="Begin N entries before the end; 1000 with --follow."),
    ] = None,
    json: Json = False,
) -> None:
    """Print a thread's transcript. It has the prompts, the replies, and the tool calls with their output."""
    from tower.cli import log

    log.show(thread, follow, tail, json)


@app.command()
def config(init: Annotated[bool, typer.Option("--init", help="Write a commented starter file.")] = False) -> None:
    """Print the settings in force."""
    from tower.cli import config

    if init:
        config.write_starter()
    else:
        config.show()


@app.command()
def replay(swarm: Annotated[str | None, typer.Argument(metavar="SWARM|FILE", help=_SWARM_HELP)] = None) -> None:
    """Play a past swarm. With no argument, list them."""
    from tower.cli import screen

    screen.replay(swarm)


@app.command(context_settings={"ignore_unknown_options": True})
def search(
    words: Annotated[list[str], typer.Argument(metavar="WORD", help="Words, or their starts, in any case.")],
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Print at most N hits, or all with 0. The default is 200.")
    ] = None,
    json: Json = False,
) -> None:
    """Find words in past prompts, replies, commands, paths and titles."""
    from tower.cli import search

    search.show(words, limit, json)


@app.command()
def spend(
    by: Annotated[Grouping, typer.Option(case_sensitive=False, help="What each row stands for.")] = Grouping.day,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Count from 2026-03-01, 2026-03-01T14:30, today or 7d.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Count up to then. A day is included.")] = None,
    json: Json = False,
) -> None:
    """Print the tokens and dollars that were spent."""
    from tower.cli import spend

    spend.show(by.value, since, until, json)


@app.command()
def export(
    swarm: Annotated[str, typer.Argument(metavar="SWARM|FILE", help=_SWARM_HELP)],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write, such as night.tower.")
    ],
    with_text: Annotated[bool, typer.Option("--with-text", help="Include tasks, answers and commands.")] = False,
) -> None:
    """Write a swarm to one file, which replays anywhere."""
    from tower.cli import export

    export.export(swarm, output, with_text)


@app.command()
def report(
    swarm: Annotated[str, typer.Argument(metavar="SWARM|FILE|PLAN.toml", help=f"{_SWARM_HELP} Or a plan.")],
    json: Json = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    folder: PlanFolder = None,
    sent: Sent = False,
) -> None:
    """Print a report on a swarm or a plan. It shows where the tokens and time went, and what became of each task."""
    if json and markdown:
        raise typer.BadParameter("choose --json or --markdown")
    if not global_options.is_plan(swarm):
        from tower.cli import report

        report.report(swarm, json, markdown)
        return
    from tower.cli.plans import report as plan_report
    from tower.cli.plans import sending

    plan, folder = sending.receive(Path(swarm), folder) if sent else (Path(swarm), folder)
    plan_report.report(plan, folder, json, markdown)


@app.command()
def attach(runtimes: Runtimes = None, yes: Yes = False) -> None:
    """Install the hooks through which tower controls agents."""
    from tower.cli import attach

    attach.change(runtimes or [], attach=True, yes=yes)


@app.command()
def detach(runtimes: Runtimes = None, yes: Yes = False) -> None:
    """Remove tower's hooks from the agents."""
    from tower.cli import attach

    attach.change(runtimes or [], attach=False, yes=yes)


@app.command()
def process(
    signal: ProcessAction,
    thread: Annotated[str, typer.Argument(metavar="THREAD", help="Any thread that runs in the process.")],
    yes: Yes = False,
) -> None:
    """Freeze, thaw or end the whole process that a thread runs in. This needs no hooks."""
    from tower.cli import control

    control.perform(signal.value, thread, yes or signal == ProcessAction.thaw)


@app.command()
def orders(json: Json = False) -> None:
    """List the orders and rules in force."""
    from tower.cli import orders

    orders.print_orders(json)


@app.command()
def du(json: Json = False) -> None:
    """List the size of the logs by swarm. It deletes nothing."""
    from tower.cli import du

    du.report(json)


@app.command()
def clean(
    older_than: Annotated[
        str, typer.Option(metavar="DURATION", help="Take what has not been written for this long, such as 30d.")
    ],
    yes: Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be done.")] = False,
) -> None:
    """Archive old logs, and remove old plan worktrees. It lists them and asks."""
    from tower.cli import clean

    clean.clean(older_than, yes, dry_run)


@app.command()
def restore(
    swarm: Annotated[
        str, typer.Argument(metavar="SWARM", help="The id of any thread in it, or a unique start or end.")
    ],
) -> None:
    """Put an archived swarm's logs back, so that its runtime can resume it."""
    from tower.cli import restore

    restore.restore(swarm)


@app.command()
def answer(
    thread: Annotated[str, typer.Argument(metavar="THREAD", help="A thread that is asking.")],
    answers: Annotated[
        list[str] | None,
        typer.Argument(metavar="ANSWER", help="For a permission: once, always or reject. Otherwise one per question."),
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="With reject: tell the agent why.")] = "",
    prompt: Annotated[
        str | None, typer.Option(metavar="ID", help="Answer only the prompt with this id, and never a later one.")
    ] = None,
) -> None:
    """Answer a thread's permission prompt or question. With no answer, show the whole prompt and its id."""
    from tower.cli import answer

    answer.run(thread, answers or [], reason, prompt)


@app.command()
def wait(
    target: Target,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Exit 1 after this long, such as 10m. 0 looks once.")
    ] = None,
    json: Json = False,
) -> None:
    """Return when the target has ended or needs a person."""
    from tower.cli import wait
    from tower.core import units

    try:
        seconds = None if timeout in (None, "off") else units.pause_length(timeout)
    except TowerError as error:
        raise typer.BadParameter(str(error)) from None
    wait.wait(target, seconds, json)


@app.command()
def dismiss(target: Target) -> None:
    """Dismiss the "your turn" alert of sessions that wait for a prompt."""
    from tower.cli import wait

    wait.dismiss(target)


@app.command()
def tell(
    target: Target,
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="The message. Put -- before one that starts with a dash.")
    ],
    alone: Annotated[bool, typer.Option("--alone", help="Leave out the thread's descendants.")] = False,
) -> None:
    """Send a message to each live thread in a target, or reply to an idle session."""
    from tower.cli import control

    control.tell(target, text, alone)


@app.command()
def review(target: Target, json: Json = False) -> None:
    """Show each thread's diff, last test, answer and verdict."""
    from tower.cli import review

    review.review(target, json)


@app.command()
def accept(
    target: Target,
    file: Annotated[str, typer.Option(metavar="PATH", help="Accept only the thread's change to this file.")] = "",
) -> None:
    """Mark the threads that have ended as reviewed and accepted. It changes no file."""
    from tower.cli import review

    review.repair("accept", target, yes=True, file=file)


@app.command()
def revert(
    thread: Annotated[str, typer.Argument(metavar="THREAD", help="The thread to revert, without its children.")],
    file: Annotated[str, typer.Option(metavar="PATH", help="Revert only the thread's change to this file.")] = "",
    yes: Yes = False,
    force: Annotated[bool, typer.Option("--force", help="With --yes, also revert what may be someone else's.")] = False,
) -> None:
    """Take one thread's changes out of the files. It shows the diff and asks."""
    from tower.cli import review

    review.repair("revert", thread, yes, file, force)


@app.command()
def recover(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A file that was overwritten.")], yes: Yes = False
) -> None:
    """Show a file's overwritten lines, and merge them back."""
    from tower.cli import review

    review.recover(path, yes)


@app.command()
def run(
    plan: Annotated[Path, typer.Argument(metavar="PLAN.toml")],
    detach: Annotated[bool, typer.Option("--detach", help="Return at once. The run outlives the terminal.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="TASK", help="Run this task again, done or not. It can be repeated.")
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="With --only: go on from its work, with this note.")] = "",
    accept: Annotated[
        str | None, typer.Option(metavar="TASK", help="Verify and merge a task that you have fixed in its worktree.")
    ] = None,
    drop: Annotated[str | None, typer.Option(metavar="TASK", help="Revert a task on the plan's branch.")] = None,
    folder: PlanFolder = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the waves, and start nothing.")] = False,
    restart: Annotated[bool, typer.Option("--restart", help="Run every task again, on a new branch.")] = False,
    json: Json = False,
    sent: Sent = False,
    started_fd: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run a plan of tasks. Each gets a git worktree of its own, and is merged if the result passes its checks."""
    if note and not only:
        raise typer.BadParameter("a note is for the tasks that --only names")
    if accept and drop:
        raise typer.BadParameter("choose --accept or --drop")
    if (accept or drop) and (only or restart or dry_run):
        raise typer.BadParameter("--accept and --drop cannot be combined with --only, --restart or --dry-run")
    from tower.cli.plans import run

    if sent:
        from tower.cli.plans import sending

        plan, folder = sending.receive(plan, folder)
    options = run.RunOptions(dry_run, restart, json, only or [], note, accept, drop, started_fd)
    if (detach or sent) and not dry_run:
        from tower.cli.plans.detach import start

        raise typer.Exit(start(plan, folder, options.flags(), json, follows=not detach))
    raise typer.Exit(run.run(plan, folder, options))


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
