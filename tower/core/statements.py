"""A statement is what a tool call says that it will do to a file. It tells the call's change from anyone else's."""

from msgspec import Struct

UNKNOWN_FILE = "?"
"""This stands for the other end of a move or a copy, where only running the shell could tell it."""


class Unpredictable(Exception):
    """Unpredictable is raised where a statement does not say what the file will hold."""


class SetText(Struct, frozen=True):
    """A SetText replaces the whole file. Without text, it deletes the file."""

    text: str | None

    def apply(self, content: str | None) -> str | None:
        return self.text


class AppendText(Struct, frozen=True):
    """An AppendText adds to the end of the file."""

    text: str

    def apply(self, content: str | None) -> str | None:
        return (content or "") + self.text


class ReplaceText(Struct, frozen=True):
    """A ReplaceText puts one piece of text in the place of another."""

    old: str
    new: str
    everywhere: bool = False

    def apply(self, content: str | None) -> str | None:
        if not self.old and not content:
            return self.new
        if not self.old or content is None or self.old not in content:
            raise Unpredictable
        return content.replace(self.old, self.new, -1 if self.everywhere else 1)


class ReplaceLines(Struct, frozen=True):
    """A ReplaceLines is one hunk of a patch. It is looked for below the line `anchor`, if there is one."""

    old: str
    new: str
    anchor: str = ""

    def apply(self, content: str | None) -> str | None:
        if content is None:
            raise Unpredictable
        lines = "\n" + content.removesuffix("\n") + "\n" if content else "\n"
        if not self.old:
            return lines[1:] + self.new
        below = lines[max(0, lines.find(self.anchor)) :]
        # With several places to choose from, the runtime's choice may not be the one made here.
        if below.count("\n" + self.old) != 1:
            raise Unpredictable
        above = lines.removesuffix(below)
        return (above + below.replace("\n" + self.old, "\n" + self.new))[1:]


class OpaqueWrite(Struct, frozen=True):
    """An OpaqueWrite changes the file in a way that the call does not spell out."""

    def apply(self, content: str | None) -> str | None:
        raise Unpredictable


Operation = SetText | AppendText | ReplaceText | ReplaceLines | OpaqueWrite


class Statement(Struct, frozen=True):
    """A Statement is all that one call, or several that overlap, say of one file."""

    operations: tuple[Operation, ...] = ()
    runs_programs: bool = False
    """The call also runs a program, such as a formatter, which may change the file further."""
    moved_with: frozenset[str] = frozenset()
    """These files are the other ends of the moves that this file is part of."""
    copied_from: frozenset[str] = frozenset()

    def __add__(self, later: "Statement") -> "Statement":
        return Statement(
            self.operations + later.operations,
            self.runs_programs or later.runs_programs,
            self.moved_with | later.moved_with,
            self.copied_from | later.copied_from,
        )

    def result(self, before: bytes | None) -> bytes | None:
        """Returns what the file would hold after the call alone. It may raise Unpredictable."""
        if not self.operations:
            raise Unpredictable
        content = None if before is None else before.decode(errors="surrogateescape")
        for operation in self.operations:
            try:
                content = operation.apply(content)
            except Unpredictable:
                content = _apply_with_crlf(operation, content)
        try:
            return None if content is None else content.encode(errors="surrogateescape")
        except UnicodeEncodeError:
            raise Unpredictable from None


def _apply_with_crlf(operation: Operation, content: str | None) -> str | None:
    """Agents write their edits with plain line breaks, and the runtimes fit those to a file that has CRLF."""
    if content is None or "\r\n" not in content:
        raise Unpredictable
    changed = operation.apply(content.replace("\r\n", "\n"))
    return changed and changed.replace("\n", "\r\n")
