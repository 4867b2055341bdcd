"""The tree pane. It draws only the lines in sight, so its cost does not grow with the swarm."""

from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from tower.core.outline import Branch, Outline
from tower.core.views import Overview, Standing, View
from tower.ui.arrangement import Arrangement, Line
from tower.ui.columns import Layout
from tower.ui.theme import paper


class ThreadTree(ScrollView, can_focus=True, inherit_bindings=False):
    DEFAULT_CSS = "ThreadTree { height: 1fr; overflow-x: hidden; scrollbar-size-vertical: 0; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "move(1)", priority=True),
        Binding("k,up", "move(-1)", priority=True),
        Binding("pagedown,ctrl+d", "page(1)", priority=True),
        Binding("pageup,ctrl+u", "page(-1)", priority=True),
        Binding("g,home", "jump(0)", priority=True),
        Binding("G,end", "jump(-1)", priority=True),
        Binding("h,left", "fold", priority=True),
        Binding("l,right", "unfold", priority=True),
        Binding("space", "mark", priority=True),
    ]

    class Moved(Message):
        """The cursor, the marks or the arrangement changed."""

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__()
        self._clock = clock
        self.arrangement = Arrangement()
        self.outline = Outline(View(0, {}, Overview()))
        self.lines: list[Line] = []
        self.marks: dict[str, None] = {}
        self.cursor = 0
        self._orders: dict[str, list[Standing]] = {}

    @property
    def selected(self) -> Line | None:
        return self.lines[self.cursor] if self.lines else None

    @property
    def branch(self) -> Branch | None:
        return self.selected.branches[0] if self.selected and self.selected.kind == "thread" else None

    @property
    def waves_parent(self) -> Branch | None:
        """Where the cursor is on a wave: the thread that it belongs to."""
        parent = self.selected.branches[0].parent if self.selected and self.selected.kind == "group" else None
        return parent if parent and parent.row.fanout else None

    def orders_on(self, target: str) -> list[Standing]:
        return self._orders.get(target, [])

    def show(self, outline: Outline, orders: tuple[Standing, ...]) -> None:
        self.outline, self._orders = outline, {}
        for standing in orders:
            if standing.order.source != "default":
                self._orders.setdefault(standing.target, []).append(standing)
        self.marks = {key: None for key in self.marks if key in outline.branches}
        self.rearrange()

    def rearrange(self, onto: str | None = None) -> None:
        """The cursor stays on its thread, and where scrolling allows, at its height on the screen."""
        before, height = self.selected, self.cursor - self.scroll_offset.y
        key = onto or (before.key if before else None)
        if key and key not in self.outline.branches:
            # A queued spawn has become a thread with an id of its own.
            key = next((name for name, b in self.outline.branches.items() if b.row.spawn_call == key), key)
        self.lines = self.arrangement.lines(self.outline, self.size.height, key)
        positions = {entry.key: index for index, entry in enumerate(self.lines)}
        above = [b.row.id for b in before.branches[0].lineage()] if before else []
        # Never onto "all swarms" by accident: a key meant for one thread would reach every one.
        found = next((positions[name] for name in (key, *above) if name in positions), max(1, self.cursor))
        self.cursor = min(found, max(0, len(self.lines) - 1))
        self.virtual_size = Size(self.size.width, len(self.lines))
        self.scroll_to(y=self.cursor - height, animate=False, immediate=True)
        if onto:
            self._place(self.cursor)
        self.refresh()
        self.post_message(self.Moved())

    def filter(self, query: str) -> None:
        """The cursor goes to the first match, since the next key is likely meant for it."""
        self.arrangement.query = query
        self.rearrange()
        matches = (e.key for e in self.lines if e.kind == "thread" and self.arrangement.matches(e.branches[0]))
        if self.selected:
            self.rearrange(onto=next(matches) if query else self.selected.key)

    def go_to(self, thread: str) -> None:
        if branch := self.outline.branches.get(thread):
            self.arrangement.reveal(branch)
            self.rearrange(onto=thread)

    def _place(self, index: int) -> None:
        self.cursor = max(0, min(index, len(self.lines) - 1))
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True, force=True)
        self.refresh()
        self.post_message(self.Moved())

    def action_move(self, lines: int) -> None:
        self._place(self.cursor + lines)

    def action_page(self, pages: int) -> None:
        self._place(self.cursor + pages * max(1, self.size.height - 1))

    def action_jump(self, index: int) -> None:
        self._place(index % max(1, len(self.lines)))

    def action_fold(self) -> None:
        """Folds the line, or goes up to its parent."""
        if (entry := self.selected) and entry.folded is False:
            self.arrangement.folds[entry.key] = True
            self.rearrange()
        elif entry and entry.kind != "all" and (parent := entry.branches[0].parent):
            self.rearrange(onto=parent.row.id)

    def action_unfold(self) -> None:
        if (entry := self.selected) and entry.folded:
            self.arrangement.folds[entry.key] = False
            self.rearrange()
        elif entry and entry.folded is False:
            self.action_move(1)

    def action_mark(self) -> None:
        if branch := self.branch:
            if self.marks.pop(branch.row.id, True):
                self.marks[branch.row.id] = None
            self.action_move(1)

    def on_click(self, event: events.Click) -> None:
        if (index := event.y + self.scroll_offset.y) < len(self.lines):
            self._place(index)

    def on_resize(self) -> None:
        self.rearrange(onto=self.selected.key if self.selected else None)

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self.size.width
        if index >= len(self.lines):
            return Strip.blank(width, self.rich_style)
        entry, selected = self.lines[index], index == self.cursor
        mark = "*" if entry.key in self.marks else ">" if selected else " "
        text = Layout(width).draw(entry, self.orders_on(entry.key), mark, self._clock())
        background = self.rich_style + paper("cursor") if selected else self.rich_style
        return Strip(text.render(self.app.console)).apply_style(background).adjust_cell_length(width, background)

    def targets(self) -> list[str]:
        """What a key acts on: the marked threads, or else the line under the cursor."""
        if self.marks:
            return list(self.marks)
        return [self.selected.target] if self.selected and self.selected.target else []
