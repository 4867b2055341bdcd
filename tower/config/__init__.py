"""The optional config file."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tower.core.errors import TowerError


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


def load(path: Path) -> Config:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return Config()
    except OSError as error:
        raise TowerError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TowerError(f"{path}: not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise TowerError(f"{path}: not valid TOML: {error}") from None
    # pydantic takes longer to import than all the rest of a command, and most users have no file.
    from tower.config.schema import validate

    return validate(table, path)
