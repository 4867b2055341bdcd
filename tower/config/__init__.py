"""The optional config file."""

import tomllib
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


class Price(NamedTuple):
    """US dollars for a million tokens."""

    input: float
    cache_read: float
    cache_write: float
    output: float
    long_cache_write: float


@dataclass(frozen=True)
class Config:
    recent: float = 3600
    """Seconds for which an ended swarm stays in view."""
    prices: dict[str, Price] = field(default_factory=dict)
    rules: tuple[Order, ...] = ()
    default_budget: bool = True
    tools: dict[ToolClass, list[str]] = field(default_factory=dict)
    copies: int = 256 << 20
    """Bytes for the copies of written files. Zero keeps none."""
    alerts: Thresholds = field(default_factory=Thresholds)
    recordings: Retention = field(default_factory=Retention)
    hosts: tuple[str, ...] = ()
    system_ssh: bool = False
    theme: str = "dark"
    keys: Remapped = field(default_factory=dict)
    notify: Notify = field(default_factory=Notify)

    def standing(self, attached: bool) -> list[Order]:
        """The orders that stand without having been given."""
        return [*self.rules, *([DEFAULT_BUDGET] if attached and self.default_budget else [])]


def read_toml(path: Path) -> dict[str, Any]:
    """Raises FileNotFoundError, or else TowerError."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise
    except OSError as error:
        raise TowerError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TowerError(f"{path}: not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise TowerError(f"{path}: not valid TOML: {error}") from None


def load(path: Path) -> Config:
    try:
        table = read_toml(path)
    except FileNotFoundError:
        return Config()
    # pydantic takes longer to import than all the rest of a command, and most users have no file.
    from tower.config.schema import validate

    return validate(table, path)
