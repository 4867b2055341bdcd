"""Puts a theme on the app, and has the choice kept."""

from collections.abc import Callable
from typing import Any

from textual import theme as textual
from textual.app import App

from tower.core.errors import TowerError
from tower.core.text import line
from tower.ui.panes.pane import Pane
from tower.ui.panes.scroller import Scroller
from tower.ui.preferences import Preferences
from tower.ui.theme import styles, theme_files


class Theming:
    def __init__(self, app: App[Any], preferences: Preferences, warn: Callable[[str], None]) -> None:
        self._app, self._preferences, self._warn = app, preferences, warn
        self._told: set[str] = set()
        self._themes, self._faults = theme_files.find(preferences.own_themes)
        if preferences.theme not in self._themes:
            self._faults.append(f"there is no theme {preferences.theme!r}: choose from {', '.join(self._themes)}")
        self._apply(self._themes.get(preferences.theme, self._themes[theme_files.DEFAULT]))

    def report(self) -> None:
        for fault in (fault for fault in self._faults if fault not in self._told):
            self._told.add(fault)
            self._warn(fault)

    def names(self) -> list[str]:
        """The files are read anew, so that whoever is writing a theme can try it."""
        self._themes, self._faults = theme_files.find(self._preferences.own_themes)
        self.report()
        return list(self._themes)

    def next(self) -> None:
        self._app.clear_notifications()
        names = self.names()
        self.choose(names[(names.index(self._current) + 1) % len(names)] if self._current in names else names[0])

    def choose(self, name: str) -> None:
        self._apply(self._themes[name])
        for screen in self._app.screen_stack:
            for widget in screen.children:
                if isinstance(widget, Pane | Scroller):
                    widget.restyle()
        self._app.notify(f"theme: {line(name)}", markup=False, timeout=2)
        try:
            self._preferences.keep_theme(name)
        except TowerError as error:
            self._warn(f"the theme is not kept: {error}")

    def _apply(self, chosen: theme_files.Theme) -> None:
        self._current, colors = chosen.name, chosen.colors
        styles.use(chosen)
        # Textual notices only a new name.
        own = textual.Theme(
            name=f"tower{hash(tuple(colors.values()))}",
            dark=styles.is_dark(),
            primary=colors["accent"],
            foreground=colors["text"],
            background=colors["background"],
            surface=colors["panel"],
            panel=colors["panel"],
            warning=colors["warning"],
            error=colors["danger"],
            success=colors["good"],
            variables={
                "block-cursor-background": colors["cursor"],
                "block-cursor-foreground": colors["text"],
                "border": colors["accent"],
            },
        )
        self._app.register_theme(own)
        self._app.theme = own.name
