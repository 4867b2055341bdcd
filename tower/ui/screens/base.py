"""Every screen has what is here: panes that are redrawn together, a footer, the prompt and the common keys."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

from rich.text import Text
from textual import getters
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Input

from tower import keymap
from tower.core.text import line
from tower.keymap import Action
from tower.ui import cells
from tower.ui.app import TowerApp
from tower.ui.dialogs import palette
from tower.ui.dialogs.base import Dialog
from tower.ui.dialogs.page import Page
from tower.ui.keys import ActiveKeys, bind
from tower.ui.panes.pane import Pane
from tower.ui.panes.prompt import InputLine
from tower.ui.panes.scroller import Scroller
from tower.ui.screens.key_guides import KeyGuide
from tower.ui.theme.styles import Role, fg

_MESSAGE_DURATION_S = 8.0
_MAX_MESSAGE_LINES = 3
_IDLE_AFTER_S = 3
_IDLE_REDRAW_INTERVAL_S = 5
_ACTIONS_WITHOUT_DATA = {action.name for action in (keymap.FILTER, keymap.BACK, keymap.HELP, keymap.QUIT)}


class BaseScreen(Screen[None]):
    """A BaseScreen is a stack of panes around one Scroller, with a footer and a prompt below them.

    Textual calls an `on_*` handler of every class that defines it, the subclass's first, so none calls `super()`.
    """

    ACTIONS: ClassVar[tuple[Action, ...]]
    """The palette lists these. They are the ones that the class and its bases bind."""
    KEY_GUIDE: ClassVar[KeyGuide]
    FILTER_PLACEHOLDER: ClassVar[str]
    HAS_CONTROLS: ClassVar[bool] = False
    """Unless a screen sets this, it refuses every control, even one that it binds."""

    app = getters.app(TowerApp)

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        super().__init__()
        self._clock = clock
        self._prompt = InputLine()
        self._message = Text()
        self._message_expires_at = 0.0
        self._unchanged_s = 0

    @cached_property
    def keys(self) -> ActiveKeys:
        preferences = self.app.preferences
        return ActiveKeys(preferences.keys, allows_control=self.HAS_CONTROLS and not preferences.read_only)

    @cached_property
    def _scroller(self) -> Scroller:
        return self.query_one(Scroller)

    @property
    def _can_go_back(self) -> bool:
        return self is not self.app.screen_stack[0]

    # Drawing

    def show_message(self, words: str, role: Role = "held") -> None:
        """Shows the words above the footer until the next key, or for a few seconds."""
        self._message = Text(line(words, 400), fg(role))
        self._message_expires_at = self._clock() + _MESSAGE_DURATION_S
        self._redraw()

    def clear_message(self) -> None:
        if self._current_message():
            self._message_expires_at = self._clock()
            self._redraw()

    def _current_message(self) -> Text | None:
        return self._message if self._clock() < self._message_expires_at else None

    def _footer_hints(self) -> list[cells.KeyHint]:
        hints = self.KEY_GUIDE.footer_hints(self.keys)
        if self._can_go_back:
            return hints
        return [(key, label) for key, label in hints if key not in keymap.BACK.keys]

    def _footer_lines(self, width: int) -> list[Text]:
        lines = []
        if message := self._current_message():
            wrapped = message.wrap(self.app.console, width - 2)
            lines = [Text(" ") + part for part in wrapped[:_MAX_MESSAGE_LINES]]
        if self._prompt.mode is None:
            lines.append(cells.hints(self._footer_hints(), width))
        return lines

    def _redraw(self) -> None:
        # While the app closes, the screens above lose their widgets before this one's timers and streams stop.
        if not self.app.is_running:
            return
        for pane in self.walk_children(Pane):
            if pane.redraw():
                self._unchanged_s = 0
        if isinstance(self.app.screen, Dialog) and self.app.screen.is_mounted:
            self.app.screen.redraw()

    def on_mount(self) -> None:
        self.app.key_pressed.subscribe(self, lambda _: self.clear_message(), immediate=True)
        # `Widget.focus` would wait for the next tick, and then take the focus from a prompt that has opened.
        self.set_focus(self._scroller)
        self.set_interval(1, self._update_ages)

    def _update_ages(self) -> None:
        """Redraws each second. Ages over a minute change rarely, so an unchanging screen is drawn less often."""
        self._unchanged_s += 1
        message_is_gone = self._clock() >= self._message_expires_at + _IDLE_REDRAW_INTERVAL_S
        is_idle = self._unchanged_s >= _IDLE_AFTER_S and message_is_gone
        if is_idle and self._unchanged_s % _IDLE_REDRAW_INTERVAL_S != 0:
            return
        if self._scroller.repaint():
            self._unchanged_s = 0
        self._redraw()

    def on_resize(self) -> None:
        self._redraw()

    def on_screen_resume(self) -> None:
        # The terminal may have been resized while another screen covered this one.
        self._redraw()

    def on_scroller_moved(self) -> None:
        self._redraw()

    # The prompt

    @property
    def _filter_query(self) -> str:
        raise NotImplementedError

    def _set_filter(self, query: str) -> None:
        raise NotImplementedError

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._prompt.mode == "filter":
            self._set_filter(event.value.strip())

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close_prompt()

    def _close_prompt(self) -> None:
        self._prompt.close()
        self.set_focus(self._scroller)
        self._redraw()

    # Keys

    @property
    def _is_loading(self) -> bool:
        """Says whether the lines on which the keys act are still to come."""
        return False

    def is_ready_for(self, key: str) -> bool:
        if not self._is_loading or self._prompt.mode is not None:
            return True
        active = self.active_bindings.get(key)
        return active is None or active.binding.action in _ACTIONS_WITHOUT_DATA

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Textual asks this before it runs an action of the screen, whether a key or the palette calls for it."""
        if action == "copy_text":
            # This is Textual's own action for text that is selected with the mouse.
            return True
        if self._prompt.mode is not None:
            # Textual would still run the binding of a remapped key, and of some characters such as the minus.
            return action == keymap.BACK.name
        return self.keys.allows(action)

    def action_down(self) -> None:
        self._scroller.move_cursor(1)

    def action_up(self) -> None:
        self._scroller.move_cursor(-1)

    def action_page_down(self) -> None:
        self._scroller.move_cursor(self._scroller.page_length)

    def action_page_up(self) -> None:
        self._scroller.move_cursor(-self._scroller.page_length)

    def action_top(self) -> None:
        self._scroller.place_cursor(0)

    def action_bottom(self) -> None:
        self._scroller.place_cursor(self._scroller.length - 1)

    def action_filter(self) -> None:
        self._prompt.open("filter", self._filter_query, self.FILTER_PLACEHOLDER)
        self._redraw()

    def action_sort(self) -> None:
        raise NotImplementedError

    def action_back(self) -> None:
        """Closes the prompt and clears the filter. If there is neither, it returns to the screen before."""
        if self._can_go_back and self._prompt.mode is None and not self._filter_query:
            self.dismiss()
            return
        if self._prompt.mode != "order":
            self._set_filter("")
        self._close_prompt()

    def action_theme(self) -> None:
        self.app.theme_switcher.choose_next()

    def action_palette(self) -> None:
        palette.show(self, self.ACTIONS, self.keys, self.app.theme_switcher)

    def action_help(self) -> None:
        self.app.push_screen(Page("Keys", lambda: self.KEY_GUIDE.help_page(self.keys)))

    def action_quit(self) -> None:
        self.app.exit()

    BINDINGS: ClassVar[list[BindingType]] = [
        bind(keymap.DOWN, action_down),
        bind(keymap.UP, action_up),
        bind(keymap.PAGE_DOWN, action_page_down),
        bind(keymap.PAGE_UP, action_page_up),
        bind(keymap.TOP, action_top),
        bind(keymap.BOTTOM, action_bottom),
        bind(keymap.FILTER, action_filter),
        bind(keymap.SORT, action_sort),
        bind(keymap.BACK, action_back),
        bind(keymap.THEME, action_theme),
        bind(keymap.PALETTE, action_palette),
        bind(keymap.HELP, action_help),
        bind(keymap.QUIT, action_quit),
        # This goes to the app, so it is not subject to `check_action` and also works in the prompt.
        Binding("ctrl+c", "app.quit", priority=True),
    ]
