"""The details of one thread are shown in a few lines by the tree or above its transcript, and in full on a page."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tower.core.events import Load
from tower.core.states import ENDED
from tower.core.text import age, count, line, listing, money, prose, relative, short, size
from tower.core.thread import Gauge
from tower.core.view.totals import Branch
from tower.core.view.types import CallView, Detail, Row
from tower.ui import cells
from tower.ui.theme.styles import fg

_FULL_PANE_LINES = 5
_MAX_PANE_CALLS = 6
_FACTS_MIN_WIDTH = 60
_OWN_TOKENS_MIN_WIDTH = 80


def height(is_full: bool) -> int:
    """Returns the number of lines that `lines` gives."""
    return 1 + (_FULL_PANE_LINES if is_full else 1)


def lines(branch: Branch | None, detail: Detail | None, now: float, width: int, is_full: bool) -> list[Text]:
    """Draws the pane. Its height never changes with the selection, so that the tree above it keeps still."""
    if branch is None:
        blank_lines = [Text()] * (_FULL_PANE_LINES if is_full else 1)
        return [Text("─" * width, fg("faint")), *blank_lines]
    row = branch.row
    title = cells.divider(
        cells.breadcrumb(branch, 3 if is_full else 1), _title_note(branch, width, "enter: read"), width
    )
    if not is_full:
        return [title, Text(" ") + _status(row, now)]
    recent_calls = detail.calls[-_MAX_PANE_CALLS:] if detail else ()
    fields = [
        ("State", _status(row, now)),
        _latest_prompt(detail),
        ("Calls", Text("  ·  ", fg("faint")).join(_call(call, now) for call in reversed(recent_calls))),
        ("Wrote", _files(row)),
        _last_field(row, detail),
    ]
    shown = _field_lines(fields)
    return [title, *shown, *[Text()] * (_FULL_PANE_LINES - len(shown))]


def above_transcript(branch: Branch, status: str, now: float, width: int) -> list[Text]:
    """Draws the pane's title, the state, and one line of what is unusual. Another height would cost a new layout."""
    row = branch.row
    title = cells.divider(cells.breadcrumb(branch), _title_note(branch, width, status or "enter: read"), width)
    fields = [(label, value) for label, value in _unusual_fields(row) if value] or [("Folder", Text(_folder(row)))]
    facts = Text("  ").join(Text.assemble((f"{label} ", fg("faint")), value) for label, value in fields)
    return [title, Text(" ") + _status(row, now), Text(" ") + facts]


def heading(branch: Branch, badge: Text, now: float, width: int) -> list[Text]:
    """Draws the top of the screen that shows the thread's transcript."""
    row = branch.row
    title = Text(f" {line(cells.breadcrumb(branch))}", fg("accent", bold=True))
    fields = [
        ("State", _status(row, now)),
        ("Model", Text(f"{_model(row)}, ${money(row.cost, bool(row.cost_doubt))}")),
        ("Tokens", Text(_token_counts(row))),
        ("Folder", Text(_folder(row))),
        *_unusual_fields(row),
    ]
    return [cells.spread(title, badge + Text(" "), width), *_field_lines(fields)]


def _field_lines(fields: list[tuple[str, Text]]) -> list[Text]:
    return [Text.assemble((f" {label:<8}", fg("faint")), value) for label, value in fields if value]


def _unusual_fields(row: Row) -> list[tuple[str, Text]]:
    is_only_watched = row.control == "watch" and row.state not in ENDED
    return [
        ("Queue", Text(row.fanout.forecast if row.fanout else "")),
        ("Wrote", _files(row)),
        ("Load", Text(_load(row.load.now) if row.load and row.load.now.processes else "")),
        ("Cost", Text(f"an estimate: {row.cost_doubt}" if row.cost_doubt else "")),
        ("Control", Text(row.control_reason if is_only_watched else "")),
    ]


def _latest_prompt(detail: Detail | None) -> tuple[str, Text]:
    if detail and detail.prompt:
        return "Prompt", Text(line(detail.prompt))
    return "Task", Text(line(detail.task or "?") if detail else "")


def _files(row: Row) -> Text:
    return Text(line(listing([relative(file.path, row.cwd) for file in row.files])))


def _folder(row: Row) -> str:
    return line(row.cwd or "?") + (f" on {line(row.branch)}" if row.branch else "")


def _model(row: Row) -> str:
    window = short(row.context_window) if row.context_window else "?"
    return f"{line(row.model or '?')} on {row.runtime}, context {cells.context_fill(row)} of {window}"


def _title_note(branch: Branch, width: int, last: str) -> str:
    row = branch.row
    facts = []
    if width >= _FACTS_MIN_WIDTH:
        if branch.children and width >= _OWN_TOKENS_MIN_WIDTH:
            facts.append(f"{short(row.tokens.total)} own tokens")
        facts += [
            line(row.model or "model ?", 24),
            f"ctx {cells.context_fill(row)}",
            f"${money(row.cost, bool(row.cost_doubt))}",
        ]
    return " · ".join(filter(None, [*facts, last]))


def _last_field(row: Row, detail: Detail | None) -> tuple[str, Text]:
    """The pane has one line left for these fields, so it shows the first that has a value."""
    if detail and detail.error:
        return "Error", Text(line(detail.error), fg("danger"))
    if detail and detail.answer:
        return "Answer", Text(line(detail.answer))
    if row.fanout and row.fanout.forecast:
        return "Queue", Text(row.fanout.forecast)
    if row.load and row.load.now.processes:
        return "Load", Text(_load(row.load.now))
    return "Control", Text(row.control_reason)


def page(branch: Branch, detail: Detail | None, now: float) -> RenderableType:
    """Draws the page. A field without a value is left out."""
    row = branch.row
    files = [relative(file.path, row.cwd) + (" (inferred)" if file.inferred else "") for file in row.files]
    # Only the root of a swarm has the figures of the whole process.
    root = next((ancestor.row for ancestor in branch.lineage() if ancestor.row.host_load), row)
    commands = detail.commands if detail else ()
    calls = [_call_with_class(call, now) for call in reversed(detail.calls)] if detail else []
    skipped = f", {count(row.skipped_lines, 'line')} skipped" if row.skipped_lines else ""
    logs = detail.logs if detail else ()
    fields: list[tuple[str, RenderableType]] = [
        ("State", _status(row, now)),
        ("Error", Text(prose(detail.error), fg("danger")) if detail else ""),
        ("Task", prose(detail.task or "?") if detail else ""),
        ("Prompt", prose(detail.prompt) if detail else ""),
        ("Answer", prose(detail.answer) if detail else ""),
        ("Model", _model(row)),
        ("Tokens", _token_counts(row)),
        (
            "Burn",
            f"{short(row.burn[-1])}/min {cells.sparkline(row.burn)}  cost ${money(row.cost, bool(row.cost_doubt))}",
        ),
        ("Subtree", _subtree_totals(branch) if branch.children else ""),
        ("Waves", f"{row.fanout.progress}\n{row.fanout.forecast}".strip() if row.fanout else ""),
        ("Commands", "\n".join([_load_and_peak(row.load, is_running=bool(commands)), *commands]).strip()),
        ("Process", _load_and_peak(root.host_load, is_running=bool(root.pid))),
        ("Control", row.control_reason),
        ("Calls", Group(*calls) if calls else ""),
        ("Wrote", "\n".join(map(line, files))),
        ("Folder", _folder(row)),
        ("Log", "\n".join([size(row.log_bytes) + skipped, *logs])),
        ("Id", line(row.id) + (f"  in process {row.pid}" if row.pid else "")),
    ]
    table = Table.grid(padding=(0, 2))
    table.add_column(style=fg("faint"), no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in fields:
        if value:
            # Rich would read a plain string as markup.
            table.add_row(label, Text(value) if isinstance(value, str) else value)
    return table


def _status(row: Row, now: float) -> Text:
    reason, duration = cells.activity(row, now)
    return Text.assemble(cells.state(row), (f" {duration}  ", fg("faint")), reason)


def _token_counts(row: Row) -> str:
    tokens = row.tokens
    return (
        f"{short(tokens.total)}: {short(tokens.input)} input, {short(tokens.cache_read)} cache read, "
        f"{short(tokens.cache_write)} cache write, {short(tokens.output)} output"
    )


def _subtree_totals(branch: Branch) -> str:
    return (
        f"{count(branch.states.total(), 'thread')}, {short(branch.tokens)} tokens, "
        f"${money(branch.cost, branch.partly_priced)}, {short(branch.burn[-1])}/min"
    )


def _call(call: CallView, now: float) -> Text:
    outcome = f"running {age(now - call.started)}" if call.ended is None else call.result
    return Text.assemble((line(call.summary, 120), fg("text")), (f" ({outcome})" if outcome else "", fg("faint")))


def _call_with_class(call: CallView, now: float) -> Text:
    return Text.assemble((f"{call.tool_class or '':<9}", fg("faint")), _call(call, now))


def _load(load: Load) -> str:
    files = count(load.open_files, "open file")
    processes = count(load.processes, "process", "processes")
    return f"{cells.cpu(load)} CPU, {size(load.memory)}, {files}, {processes}"


def _load_and_peak(gauge: Gauge | None, is_running: bool) -> str:
    if gauge is None:
        return ""
    peak = f"peak {_load(gauge.peak)}"
    return f"{_load(gauge.now)}\n{peak}" if is_running else peak
