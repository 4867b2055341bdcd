"""This module applies a theme to the running app."""

from collections.abc import Callable
from typing import Any

from textual.app import App
from textual.theme import Theme as TextualTheme

from tower.core.errors import TowerError
from tower.core.text import line
from tower.ui.panes.pane import Pane
from tower.ui.panes.scroller import Scroller
from tower.ui.preferences import Preferences
from tower.ui.theme import styles, theme_files

_NOTICE_DURATION_S = 2


class ThemeSwitcher:
    """A ThemeSwitcher owns the app's current theme. It applies a choice, and has it stored in the config."""

    def __init__(self, app: App[Any], preferences: Preferences, warn: Callable[[str], None]) -> None:
        self._app = app
        self._preferences = preferences
        self._warn = warn
        self._reported: set[str] = set()
        self._themes, self._problems = theme_files.find(preferences.own_themes)
        self._current = preferences.theme
        if self._current not in self._themes:
            self._problems.append(f"there is no theme {self._current!r}: choose from {', '.join(self._themes)}")
            self._current = theme_files.DEFAULT
        self._apply(self._themes[self._current])

    def report_problems(self) -> None:
        """Warns of each problem with the theme files, once."""
        for problem in self._problems:
            if problem not in self._reported:
                self._reported.add(problem)
                self._warn(problem)

    def reload(self) -> list[str]:
        """Reads the files again, so that whoever is writing a theme can try it. Returns the names of the themes."""
        self._themes, self._problems = theme_files.find(self._preferences.own_themes)
        self.report_problems()
        return list(self._themes)

    def choose_next(self) -> None:
        self._app.clear_notifications()
        names = self.reload()
        # The current theme's file may have been removed.
        following = names.index(self._current) + 1 if self._current in names else 0
        self.choose(names[following % len(names)])

    def choose(self, name: str) -> None:
        self._current = name
        self._apply(self._themes[name])
        for screen in self._app.screen_stack:
            for widget in screen.walk_children():
                if isinstance(widget, Pane | Scroller):
                    widget.restyle()
        self._app.notify(f"theme: {line(name)}", markup=False, timeout=_NOTICE_DURATION_S)
        if self._preferences.keep_theme is None:
            return
        try:
            self._preferences.keep_theme(name)
        except TowerError as error:
            self._warn(f"the theme is not kept: {error}")

    def _apply(self, theme: theme_files.Theme) -> None:
        styles.use(theme)
        colors = theme.colors
        # Textual restyles only when the name changes, so the name follows the colours of an edited file.
        converted = TextualTheme(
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
                "faint": colors["faint"],
            },
        )
        self._app.register_theme(converted)
        self._app.theme = converted.name
