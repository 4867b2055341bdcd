"""This module asks git questions, and changes nothing.

Git is told to take no lock, so that an agent's own git command never fails because of tower. GitPython, and
the modules that only its use needs, are imported late, since most commands never ask.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from tower.core.errors import TowerError
from tower.folders import matching

if TYPE_CHECKING:
    from git import Repo

_BASE_COMMAND = ("git", "-c", "core.fsmonitor=false")
"""A file system monitor would be a process that outlives the command, or a program that the repository names."""
_MAX_COUNTED_CONFLICTS = 127


def run_in(folder: str | Path, *arguments: str, **options: Any) -> tuple[int, Any, str]:
    """Runs git in a folder, and returns its exit status, its output and its errors. The options are GitPython's.

    A repository's own `git` is not used. If its folder has just been removed, that one raises, or runs git in the
    folder of this process, which may be in another repository.
    """
    from git import Git

    runner = Git()
    runner.update_environment(GIT_OPTIONAL_LOCKS="0")
    command = [*_BASE_COMMAND, "-C", str(folder), *arguments]
    status, output, errors = runner.execute(command, with_exceptions=False, with_extended_output=True, **options)
    return status, output, errors


class Checkout:
    """A Checkout is one git working tree. It remembers which files were uncommitted when that was first asked.

    To read committed files it keeps git processes running, until `close` is called.
    """

    def __init__(self, repository: "Repo") -> None:
        self.repository = repository
        self.top = os.path.realpath(repository.working_dir)
        repository.git.update_environment(GIT_OPTIONAL_LOCKS="0")
        repository.git.set_persistent_git_options(c="core.fsmonitor=false")

    def close(self) -> None:
        """Ends the git processes. The checkout can still be used, and then starts new ones."""
        self.repository.close()

    def _run(self, *arguments: str, stdin: BinaryIO | None = None) -> tuple[int, bytes]:
        """Returns the exit status and the output of a git command, which fails if the checkout has been removed."""
        status, output, _ = run_in(
            self.top,
            *arguments,
            istream=stdin,
            # Without the ceiling, a checkout that has lost its `.git` would pass for part of one above it.
            env={"GIT_FLUSH": "0", "GIT_CEILING_DIRECTORIES": os.path.dirname(self.top)},
            stdout_as_string=False,
            strip_newline_in_stdout=False,
        )
        return status, output

    @cached_property
    def _has_classic_format(self) -> bool:
        """GitPython's objects know only SHA-1 ids and refs in files. For any other format, git itself is asked."""
        import configparser

        try:
            with self.repository.config_reader("repository") as config:
                if not config.has_section("extensions"):
                    return True
                extensions = {name.lower(): value for name, value in config.items("extensions")}
        except (configparser.Error, OSError, ValueError):
            return False
        return extensions.get("objectformat", "sha1") == "sha1" and extensions.get("refstorage", "files") == "files"

    def resolve(self, ref: str) -> str | None:
        """Returns the id of the commit at `HEAD` or at a full ref such as `refs/heads/main`, if there is one."""
        from git import SymbolicReference

        if not self._has_classic_format:
            status, output = self._run("rev-parse", "--verify", "--quiet", ref)
            return None if status else output.decode().strip()
        try:
            return SymbolicReference.dereference_recursive(self.repository, ref)
        except (OSError, ValueError):
            return None

    @cached_property
    def uncommitted(self) -> set[str]:
        """These are the absolute paths of the files that differ from the last commit, or are not tracked.

        `Repo.index.diff` is not used, because it runs `git diff`, which locks the index to refresh it.
        """
        _, listed = self._run("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
        return {os.path.join(self.top, os.fsdecode(entry[3:])) for entry in listed.split(b"\0") if entry}

    def committed_since(self, moment: float) -> set[str]:
        """Returns the absolute paths of the files in the commits that were made on this branch since then."""
        since = f"--since=@{int(moment)}"
        _, listed = self._run("log", since, "--first-parent", "--name-only", "--no-renames", "--format=", "-z")
        return {os.path.join(self.top, os.fsdecode(name)) for name in listed.split(b"\0") if name}

    def committed(self, path: str) -> bytes | None:
        """Returns the file as the last commit has it, or None if that has no such file."""
        from git import Blob, GitError

        name = os.path.relpath(path, self.top)
        if not self._has_classic_format:
            status, content = self._run("cat-file", "blob", f"HEAD:{name}")
            return None if status else content
        with suppress(GitError, KeyError, OSError, ValueError):
            found = self.repository.head.commit.tree / name
            if isinstance(found, Blob):
                return bytes(found.data_stream.read())
        return None

    def ignored_among(self, names: Iterable[bytes]) -> set[bytes]:
        """Returns the names that git ignores or cannot judge. Names are relative to the top, and cross no symlink.

        `Repo.ignored` is not used, because it passes names as arguments and garbles those that git quotes.
        """
        import tempfile

        wanted = set(names)
        with tempfile.TemporaryFile() as stdin:
            # The "./" keeps git from reading a leading colon as pathspec magic.
            stdin.write(b"".join(b"./" + name + b"\0" for name in wanted))
            stdin.seek(0)
            # With the index, git would scan all of it for each name, and would stop at a name in a submodule.
            status, output = self._run("check-ignore", "--no-index", "--stdin", "-z", stdin=stdin)
        if status not in (0, 1):
            return wanted
        found = {name.removeprefix(b"./") for name in output.split(b"\0") if name}
        if found:
            # A tracked file is not ignored, even if a pattern matches it. `Repo.index` cannot read every kind of index.
            _, tracked = self._run("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
            found.difference_update(tracked.split(b"\0"))
        if submodules := self._submodule_prefixes():
            found.update(name for name in wanted if name.startswith(submodules))
        return found

    def _submodule_prefixes(self) -> tuple[bytes, ...]:
        """Returns the folder of each submodule, with a final slash. The rules of this checkout do not apply there."""
        import configparser

        from git import GitConfigParser

        try:
            with GitConfigParser(os.path.join(self.top, ".gitmodules"), merge_includes=False) as modules:
                folders = [modules.get(name, "path") for name in modules.sections() if modules.has_option(name, "path")]
        except (configparser.Error, OSError, ValueError):
            return ()
        return tuple(os.fsencode(folder) + b"/" for folder in folders)


def _top_of(path: str) -> Path | None:
    """Returns the top of the working tree that a file or folder is in, or was in before it was deleted."""
    if not os.path.isabs(path):
        return None
    with suppress(OSError, ValueError):
        for folder in (Path(path), *Path(path).parents):
            if (folder / ".git").exists():
                return folder
    return None


class Checkouts:
    """Checkouts is a cache that opens each working tree once."""

    def __init__(self) -> None:
        self._by_top: dict[Path, Checkout | None] = {}

    def of(self, path: str) -> Checkout | None:
        """Returns the checkout that the file or folder is in, or None if there is none that git can read."""
        top = _top_of(path)
        if top is None:
            return None
        if top not in self._by_top:
            self._by_top[top] = _open(top)
        return self._by_top[top]

    def around(self, paths: Iterable[str]) -> list[Checkout]:
        """Returns each checkout that any of the paths is in."""
        found = (self.of(path) for path in set(paths))
        return list(dict.fromkeys(checkout for checkout in found if checkout))

    def close(self) -> None:
        for checkout in self._by_top.values():
            if checkout:
                checkout.close()


def _open(top: Path) -> Checkout | None:
    try:
        import git
    except ImportError:
        # GitPython refuses to load where git is not installed.
        return None
    with suppress(git.GitError, OSError, ValueError):
        return Checkout(git.Repo(top, expand_vars=False))
    return None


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


def merge_file(base: bytes, ours: bytes, theirs: bytes, label: str, marker_size: int) -> bytes:
    """Returns git's three-way merge. Each conflict in it shows our side, the base and their side, between markers."""
    import tempfile

    try:
        from git import Git, GitError
    except ImportError:
        raise TowerError("changes cannot be merged, because git is not installed") from None
    try:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in (("ours", ours), ("base", base), ("theirs", theirs)):
                Path(folder, name).write_bytes(content)
            status, merged, error = Git(folder).merge_file(
                "--stdout", "--diff3", f"--marker-size={marker_size}", *["-L", label] * 3, "ours", "base", "theirs",
                with_exceptions=False, with_extended_output=True, stdout_as_string=False, strip_newline_in_stdout=False,
            )  # fmt: skip
    except (OSError, GitError) as failure:
        raise TowerError(f"changes cannot be merged: {failure}") from None
    # The exit status is the number of conflicts, and git's own failures lie outside that range.
    if not 0 <= status <= _MAX_COUNTED_CONFLICTS:
        raise TowerError(f"changes cannot be merged: {error}")
    return bytes(merged)


def uncommitted(paths: Iterable[str]) -> list[str]:
    """Returns those of the paths that differ from their repository's last commit."""
    wanted = set(paths)
    return sorted(path for checkout in Checkouts().around(wanted) for path in wanted & checkout.uncommitted)


def locks(folders: Iterable[str]) -> list[str]:
    """Returns the lock files that would stop the next git command in these folders."""
    found: set[Path] = set()
    for checkout in Checkouts().around(folders):
        for git_dir in {Path(checkout.repository.git_dir), Path(checkout.repository.common_dir)}:
            found.update(matching(git_dir, "*.lock"), matching(git_dir, "refs/**/*.lock"))
    return sorted(map(os.path.realpath, found))
