"""All about one thread: in a few lines under the tree, or in full on a page of its own."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tower.core.events import Load
from tower.core.text import age, count, line, listing, money, prose, relative, short, size
from tower.core.thread import Gauge
from tower.core.view.totals import Branch
from tower.core.view.types import CallView, Detail
from tower.ui import cells
from tower.ui.theme.styles import ink

_PANE_LINES = 5


def pane(branch: Branch | None, detail: Detail | None, now: float, width: int, roomy: bool) -> list[Text]:
    """Its height never changes with the selection, so the tree above it keeps still."""
    if branch is None:
        return [Text("─" * width, ink("faint")), *([Text()] * _PANE_LINES if roomy else [Text()])]
    row = branch.row
    own = f"{short(row.tokens.total)} own" if branch.children else ""
    facts = [
        own,
        line(row.model or "model ?", 24),
        f"ctx {cells.context_fill(row)}",
        f"${money(row.cost)}",
        "enter: more",
    ]
    title = cells.rule(
        cells.trail(branch, 3 if roomy else 1), " · ".join(filter(None, facts[-1:] if width < 60 else facts)), width
    )
    if not roomy:
        return [title, Text(" ") + _status(branch, now)]
    calls = Text("  ·  ", ink("faint")).join(_call(call, now) for call in reversed(detail.calls[-6:] if detail else ()))
    if detail and detail.error:
        last = "Error", Text(line(detail.error), ink("danger"))
    elif detail and detail.answer:
        last = "Answer", Text(line(detail.answer))
    elif row.fanout and row.fanout.forecast:
        last = "Queue", Text(row.fanout.forecast)
    elif row.load and row.load.now.processes:
        last = "Runs", Text(_load(row.load.now))
    else:
        last = "Control", Text(row.control_reason)
    files = listing([relative(file.path, row.cwd) for file in row.files])
    entries = [
        ("State", _status(branch, now)),
        ("Task", Text(line(detail.task or "?") if detail else "")),
        ("Calls", calls),
        ("Wrote", Text(line(files))),
        last,
    ]
    return [title, *(Text.assemble((f" {name:<8}", ink("faint")), value) for name, value in entries)]


def _status(branch: Branch, now: float) -> Text:
    doing, since = cells.reason(branch.row, now)
    return Text.assemble(cells.state(branch.row), (f" {since}  ", ink("faint")), doing)


def _call(call: CallView, now: float) -> Text:
    outcome = f"running {age(now - call.started)}" if call.ended is None else call.result
    return Text.assemble((line(call.summary, 120), ink("text")), (f" ({outcome})" if outcome else "", ink("faint")))


def _classed(call: CallView, now: float) -> Text:
    return Text.assemble((f"{call.tool_class or '':<9}", ink("faint")), _call(call, now))


def _load(load: Load) -> str:
    counts = count(load.open_files, "open file"), count(load.processes, "process", "processes")
    return f"{cells.cpu(load)} CPU, {size(load.memory)}, {', '.join(counts)}"


def _gauge(gauge: Gauge | None, running: bool) -> str:
    return "\n".join([*([_load(gauge.now)] if running else []), f"peak {_load(gauge.peak)}"]) if gauge else ""


def page(branch: Branch, detail: Detail | None, now: float) -> RenderableType:
    row, tokens = branch.row, branch.row.tokens
    window = short(row.context_window) if row.context_window else "?"
    split = (tokens.input, "input"), (tokens.cache_read, "cache read"), (tokens.cache_write, "cache write")
    parts = ", ".join(f"{short(number)} {name}" for number, name in (*split, (tokens.output, "output")))
    below = f"{short(branch.tokens)} tokens, ${money(branch.cost, branch.partly_priced)}, {short(branch.burn[-1])}/min"
    skipped = f", {count(row.skipped_lines, 'line')} skipped" if row.skipped_lines else ""
    files = (relative(file.path, row.cwd) + (" (inferred)" if file.inferred else "") for file in row.files)
    root = next((above.row for above in branch.lineage() if above.row.host_load), row)
    commands = detail.commands if detail else ()
    entries: list[tuple[str, RenderableType]] = [
        ("State", _status(branch, now)),
        ("Error", Text(prose(detail.error), ink("danger")) if detail else ""),
        ("Task", prose(detail.task or "?") if detail else ""),
        ("Answer", prose(detail.answer) if detail else ""),
        ("Model", f"{line(row.model or '?')} on {row.runtime}, context {cells.context_fill(row)} of {window}"),
        ("Tokens", f"{short(tokens.total)}: {parts}"),
        ("Burn", f"{short(row.burn[-1])}/min {cells.sparkline(row.burn)}  cost ${money(row.cost)}"),
        ("Subtree", f"{count(branch.states.total(), 'thread')}, {below}" if branch.children else ""),
        ("Waves", f"{row.fanout.progress}\n{row.fanout.forecast}".strip() if row.fanout else ""),
        ("Commands", "\n".join([_gauge(row.load, bool(commands)), *commands]).strip()),
        ("Process", _gauge(root.host_load, bool(root.pid))),
        ("Control", row.control_reason),
        ("Calls", Group(*(_classed(call, now) for call in reversed(detail.calls))) if detail and detail.calls else ""),
        ("Wrote", "\n".join(map(line, files))),
        ("Folder", line(row.cwd or "?")),
        ("Log", "\n".join([size(row.log_bytes) + skipped, *(detail.logs if detail else ())])),
        ("Id", line(row.id) + (f"  in process {row.pid}" if row.pid else "")),
    ]
    table = Table.grid(padding=(0, 2))
    table.add_column(style=ink("faint"), no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in entries:
        if value:
            table.add_row(name, Text(value) if isinstance(value, str) else value)
    return table
