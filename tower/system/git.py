"""Read-only questions to git. It is told to take no lock, so that an agent's own git never fails because of tower."""

import configparser
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from git import Repo


class Checkout:
    """One working tree, as it is when each thing is first asked."""

    def __init__(self, repository: "Repo") -> None:
        self.repository, self.top = repository, os.path.realpath(repository.working_dir)

    def ask(self, *arguments: str, stdin: BinaryIO | None = None) -> tuple[int, bytes]:
        command = ["git", "-c", "core.fsmonitor=false", *arguments]
        status, output, _ = self.repository.git.execute(
            command, istream=stdin, env={"GIT_OPTIONAL_LOCKS": "0", "GIT_FLUSH": "0"}, with_exceptions=False,
            with_extended_output=True, stdout_as_string=False, strip_newline_in_stdout=False,
        )  # fmt: skip
        return status, output

    @cached_property
    def uncommitted(self) -> set[str]:
        _, listed = self.ask("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
        return {os.path.join(self.top, os.fsdecode(entry[3:])) for entry in listed.split(b"\0") if entry}

    def committed(self, path: str) -> bytes | None:
        """The file as the last commit has it."""
        status, content = self.ask("cat-file", "blob", f"HEAD:{os.path.relpath(path, self.top)}")
        return None if status else content

    def ignores(self, path: str) -> bool:
        """True as well if git cannot say."""
        return self.ask("check-ignore", "-q", "--", path)[0] != 1

    def ignored_among(self, names: Iterable[bytes]) -> set[bytes]:
        """Returns the names that git ignores or cannot judge. Names are relative to the top, and cross no symlink.

        `Repo.ignored` is not used, because it passes names as arguments and garbles those that git quotes.
        """
        wanted = set(names)
        with tempfile.TemporaryFile() as stdin:
            # The "./" keeps git from reading a leading colon as pathspec magic.
            stdin.write(b"".join(b"./" + name + b"\0" for name in wanted))
            stdin.seek(0)
            # With the index, git would scan all of it for each name, and would stop at a name in a submodule.
            status, output = self.ask("check-ignore", "--no-index", "--stdin", "-z", stdin=stdin)
        if status not in (0, 1):
            return wanted
        found = {name.removeprefix(b"./") for name in output.split(b"\0") if name}
        if found:
            # A tracked file is not ignored, even if a pattern matches it.
            _, tracked = self.ask("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
            found.difference_update(tracked.split(b"\0"))
        if submodules := self._submodule_prefixes():
            found.update(name for name in wanted if name.startswith(submodules))
        return found

    def _submodule_prefixes(self) -> tuple[bytes, ...]:
        """Returns the folder of each submodule, with a final slash. The rules of this checkout do not apply there."""
        from git import GitConfigParser

        try:
            with GitConfigParser(os.path.join(self.top, ".gitmodules"), merge_includes=False) as modules:
                folders = [modules.get(name, "path") for name in modules.sections() if modules.has_option(name, "path")]
        except (configparser.Error, OSError, ValueError):
            return ()
        return tuple(os.fsencode(folder) + b"/" for folder in folders)


def top_of(place: str) -> Path | None:
    """The top of the working tree that a file or folder is in, or was in before it was deleted. Runs no git."""
    with suppress(OSError, ValueError):
        folders = (Path(place), *Path(place).parents) if os.path.isabs(place) else ()
        return next((folder for folder in folders if (folder / ".git").exists()), None)
    return None


class Checkouts:
    """Opens each working tree once."""

    def __init__(self) -> None:
        self._open: dict[Path, Checkout | None] = {}

    def of(self, place: str) -> Checkout | None:
        if (top := top_of(place)) and top not in self._open:
            self._open[top] = _open(top)
        return self._open[top] if top else None

    def around(self, places: Iterable[str]) -> list[Checkout]:
        return list(dict.fromkeys(filter(None, map(self.of, set(places)))))


def _open(top: Path) -> Checkout | None:
    try:
        import git
    except ImportError:
        # GitPython refuses to load where git is not installed.
        return None
    with suppress(git.GitError, OSError, ValueError):
        return Checkout(git.Repo(top, expand_vars=False))
    return None


def is_ignored(path: str) -> bool:
    """Also true for git's own files, and in a repository that git cannot read."""
    if top_of(path) is None:
        return False
    checkout = Checkouts().of(path)
    return ".git" in Path(path).parts or checkout is None or checkout.ignores(path)


def ignored(paths: Iterable[str]) -> set[str]:
    """Returns those of the files that git ignores, that are git's own, or that git cannot judge.

    Git cannot judge a file beyond a symlink, in a submodule that is not checked out, or in a repository that it cannot
    read. A file outside any checkout is not ignored. Each checkout costs one git process, and a second if a pattern
    matches, however many files there are.
    """
    found: set[str] = set()
    folders = _FolderLocator()
    paths_by_top: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
    for path in paths:
        if not path.startswith("/"):
            continue
        folder, _, file_name = os.path.normpath(path).rpartition("/")
        top, prefix = folders.locate(folder)
        if top is None:
            continue
        if prefix is None or "\0" in path or "/.git/" in f"{path}/":
            found.add(path)
            continue
        try:
            paths_by_top[top][path] = os.fsencode(prefix + file_name)
        except UnicodeEncodeError:
            found.add(path)
    for top, names in paths_by_top.items():
        checkout = _open(Path(top))
        if checkout is None:
            found.update(names)
            continue
        ignored_names = checkout.ignored_among(names.values())
        found.update(path for path, name in names.items() if name in ignored_names)
    return found


class _FolderLocator:
    """A _FolderLocator finds the checkout that each folder is in, and looks at each folder on the disk only once."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[str | None, str | None]] = {}

    def locate(self, folder: str) -> tuple[str | None, str | None]:
        """Returns the top of the checkout, and the folder's path from there, which is None if it crosses a symlink.

        The folder is a normalized absolute path with no final slash, so the root is the empty string.
        """
        unknown: list[str] = []
        ancestor = folder
        while ancestor not in self._known:
            unknown.append(ancestor)
            if not ancestor:
                break
            ancestor = ancestor.rpartition("/")[0]
        top, prefix = self._known.get(ancestor, (None, None))
        for ancestor in reversed(unknown):
            if os.path.exists(f"{ancestor}/.git"):
                top, prefix = ancestor or "/", ""
            elif prefix is None or os.path.islink(ancestor):
                prefix = None
            else:
                prefix = f"{prefix}{ancestor.rpartition('/')[2]}/"
            self._known[ancestor] = top, prefix
        return top, prefix


def uncommitted(paths: Iterable[str]) -> list[str]:
    """Those of the paths that differ from their repository's last commit."""
    wanted = set(paths)
    return sorted(path for checkout in Checkouts().around(wanted) for path in wanted & checkout.uncommitted)


def locks(folders: Iterable[str]) -> list[str]:
    """Lock files that would stop the next git command in these folders."""
    found: set[Path] = set()
    for checkout in Checkouts().around(folders):
        for private in {Path(checkout.repository.git_dir), Path(checkout.repository.common_dir)}:
            found.update(private.glob("*.lock"), private.glob("refs/**/*.lock"))
    return sorted(map(os.path.realpath, found))
