"""This module prints the facts and the tables of a report, as text or as Markdown."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.cells import cell_len

_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&~#]")


class Section(NamedTuple):
    """A Section is one table of a report."""

    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    numeric_columns: range
    """These columns hold numbers, and are aligned to the right."""
    max_rows: int | None = None

    @property
    def shown(self) -> list[tuple[str, ...]]:
        return self.rows[: self.max_rows]

    @property
    def overflow_note(self) -> list[str]:
        """Returns a line that counts the rows that were cut off, or no line if none was."""
        left_out = len(self.rows) - len(self.shown)
        return [f"and {left_out} more, which --json lists"] if left_out else []


def as_text(title: str, facts: Iterable[tuple[str, str]], sections: Iterable[Section]) -> Iterator[str]:
    yield title
    yield from (f"  {name:<10} {value}" for name, value in facts)
    for section in sections:
        rows = [tuple(map(str.upper, section.headings)), *section.shown]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        yield f"\n{section.title}"
        for row in rows:
            cells = []
            for column, cell in enumerate(row):
                padding = " " * (widths[column] - cell_len(cell))
                cells.append(padding + cell if column in section.numeric_columns else cell + padding)
            yield f"  {'  '.join(cells)}".rstrip()
        yield from (f"  {words}" for words in section.overflow_note)


def escape(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", text)


def as_markdown(title: str, facts: Iterable[tuple[str, str]], sections: Iterable[Section]) -> Iterator[str]:
    yield f"# {escape(title)}\n"
    yield from (f"- **{name}:** {escape(value)}" for name, value in facts)
    for section in sections:
        ruler = tuple("--:" if column in section.numeric_columns else "---" for column in range(len(section.headings)))
        yield f"\n## {section.title}\n"
        yield from (f"| {' | '.join(map(escape, row))} |" for row in (section.headings, ruler, *section.shown))
        yield from (f"\n{words}" for words in section.overflow_note)
