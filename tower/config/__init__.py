"""This package reads and edits the optional config file."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tower.core.alerts.notify import Notify
from tower.core.alerts.runaway import Thresholds
from tower.core.errors import TowerError
from tower.core.events import ToolClass
from tower.core.orders.types import DEFAULT_BUDGET, Order
from tower.core.replay.retention import Retention
from tower.keymap import Remapped
from tower.paths import Paths


class Price(NamedTuple):
    """A Price is what a model costs, in US dollars for a million tokens of each kind."""

    input: float
    cache_read: float
    cache_write: float
    output: float
    long_cache_write: float


@dataclass(frozen=True)
class Config:
    """A Config is the checked content of the config file, with a default for each key that the file omits."""

    recent: float = 3600
    """An ended swarm stays in view for this many seconds."""
    prices: dict[str, Price] = field(default_factory=dict)
    rules: tuple[Order, ...] = ()
    default_budget: bool = True
    hold_prompts: bool = True
    """While the screen is open, a prompt waits in tower even where that keeps it out of the agent's own pane."""
    tools: dict[ToolClass, list[str]] = field(default_factory=dict)
    copies: int = 256 << 20
    """The copies of written files may take this many bytes. Zero keeps none."""
    text_index: bool = True
    """Without it, each search reads every log."""
    alerts: Thresholds = field(default_factory=Thresholds)
    recordings: Retention = field(default_factory=Retention)
    hosts: tuple[str, ...] = ()
    watch_hosts: bool = True
    """Without it, the daemon opens no link to the hosts. Screens and commands still open their own."""
    system_ssh: bool = False
    shared_url: str = field(default="", repr=False)
    theme: str = "dark"
    keys: Remapped = field(default_factory=dict)
    notify: Notify = field(default_factory=Notify)

    def standing(self, attached: bool) -> list[Order]:
        """Returns the orders that stand without having been given: the rules, and the default budget."""
        if attached and self.default_budget:
            return [*self.rules, DEFAULT_BUDGET]
        return list(self.rules)


def load(path: Path) -> Config:
    """Returns the config in a file, or the defaults if there is no file. Raises TowerError if it is broken."""
    return parse(read_text(path), path)


def load_or_fall_back(paths: Paths) -> tuple[Config, str]:
    """Returns a usable config whatever the file says, and a warning that is empty unless the file is broken."""
    try:
        return load(paths.config), ""
    except TowerError as error:
        return fall_back(paths, error)


def fall_back(paths: Paths, fault: TowerError) -> tuple[Config, str]:
    """Returns the last good config that a daemon read, or else the defaults, and a warning that names the fault."""
    with suppress(TowerError):
        if paths.last_good_config.exists():
            return load(paths.last_good_config), f"the last good config still applies: {fault}"
    return Config(), f"the default config applies: {fault}"


def parse(text: str, path: Path) -> Config:
    """Checks the text of a config file. The path is only for error messages."""
    table = parse_toml(text, path) if text else {}
    if not table:
        return Config()
    # pydantic takes longer to import than all the rest of a command, and most users have no file.
    from tower.config.schema import validate

    return validate(table, text, path)


def read_text(path: Path) -> str:
    """Returns the text of a config file, which is empty if there is no file."""
    try:
        return read_file(path)
    except FileNotFoundError:
        return ""


def read_file(path: Path) -> str:
    """Reads a text file. Raises FileNotFoundError if it is missing, and TowerError for every other fault."""
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        raise
    except OSError as error:
        raise TowerError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TowerError(f"{path}: not UTF-8 text") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise TowerError(f"{path}: not valid TOML: {error}") from None
