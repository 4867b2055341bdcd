import os
import shutil
import subprocess
from contextlib import closing, suppress

import psutil
import pytest

from tower.system import git

ODD_NAMES = ["a b", 'q"uote', "back\\slash", "new\nline", "-dash", ":(top)colon", "st*r", "[x]", "été"]


def run_git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.run(["git", "-C", folder, *identity, *arguments], capture_output=True, check=True).stdout


def make_repository(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    run_git(folder, "init", "-q")
    run_git(folder, "add", "--force", ".")
    run_git(folder, "commit", "-qm", "start")
    return folder


@pytest.fixture(autouse=True)
def git_commands(tmp_path, monkeypatch):
    """Hides the user's own git settings, and returns a function that lists the git commands run so far."""
    trace = tmp_path / "trace"
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_TRACE", str(trace))
    return lambda: [row for row in trace.read_text().splitlines() if "built-in" in row and "git version" not in row]


@pytest.fixture
def top(tmp_path):
    files = {".gitignore": "*.log\nbuild/\n", "src/a.py": "a\n", "tracked.log": "", "build/tracked": ""}
    return make_repository(tmp_path / "repository", files)


def test_ignored_agrees_with_git_asked_about_one_file_at_a_time(top, tmp_path):
    make_repository(top / "module", {".gitignore": "*.tmp\n"})
    (top / "absent").mkdir()
    (top / ".gitmodules").write_text('[submodule "m"]\n\tpath = module\n[submodule "a"]\n\tpath = absent\n')
    for name in ("module", "absent"):
        run_git(top, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{name}")
    (top / "link").symlink_to("src")
    (tmp_path / "alias").symlink_to(top)
    names = ["src/a.py", "new/deep/b.py", "tracked.log", "build/tracked", "build/new", "link", "link/a.py", "link/x/y"]
    names += ["absent/a.py", "absently", "src/../x.log", "src//b.py", *ODD_NAMES, *(f"{n}.log" for n in ODD_NAMES)]
    asked = {f"{base}/{name}": base for base in (top, tmp_path / "alias") for name in names}
    asked |= {f"{top}/module/{name}": top / "module" for name in ("a.log", "a.tmp")}

    def git_ignores(path):
        return subprocess.run(["git", "-C", asked[path], "check-ignore", "-q", path], check=False).returncode != 1

    assert git.ignored(asked) == set(filter(git_ignores, asked))


def test_files_that_git_cannot_judge_are_ignored_but_not_those_outside_a_checkout(top, tmp_path):
    broken = make_repository(tmp_path / "broken", {"a": ""})
    shutil.rmtree(broken / ".git" / "objects")
    unjudged = {f"{top}/.git/config", f"{top}/nul\0l", f"{top}/\ud800", f"{broken}/a"}
    assert git.ignored([*unjudged, f"{top}/src/a.py", f"{tmp_path}/outside.log", "relative.log"]) == unjudged


def test_the_number_of_git_processes_does_not_grow_with_the_files(top, git_commands):
    sources = [f"{top}/folder{number % 100}/{number}.py" for number in range(50_000)]
    logs = {f"{path}.log" for path in sources[:1500]}
    before = len(git_commands())
    assert git.ignored(sources) == set()
    assert len(git_commands()) == before + 1
    assert git.ignored([*sources, *logs]) == logs
    assert len(git_commands()) == before + 3


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_refs_and_committed_files_are_read_and_no_git_process_is_left(tmp_path, monkeypatch, object_format):
    monkeypatch.setenv("GIT_DEFAULT_HASH", object_format)
    files = {f"deep/{name}": name for name in ODD_NAMES}
    top = make_repository(tmp_path / "repository", files)
    run_git(top, "branch", "plans/one")
    run_git(top, "pack-refs", "--all")
    head = run_git(top, "rev-parse", "HEAD").decode().strip()
    (top / "deep/a b").write_text("changed")
    children = psutil.Process().children()

    with closing(git.Checkouts()) as checkouts:
        checkout = checkouts.of(str(top))
        assert {name: checkout.committed(f"{checkout.top}/{name}").decode() for name in files} == files
        assert [checkout.committed(f"{checkout.top}/{name}") for name in ("deep", "new", "deep/a b/c")] == [None] * 3
        refs = ["HEAD", "refs/heads/plans/one", "refs/heads/plans", "refs/heads/no..name"]
        assert [checkout.resolve(ref) for ref in refs] == [head, head, None, None]
    assert psutil.Process().children() == children


def test_a_repository_with_no_commit_has_no_committed_file(tmp_path):
    run_git(tmp_path, "init", "-q")
    with closing(git.Checkouts().of(str(tmp_path))) as checkout:
        assert (checkout.resolve("HEAD"), checkout.committed(f"{checkout.top}/a")) == (None, None)


def test_no_question_writes_the_index_or_runs_the_file_system_monitor(top, tmp_path):
    monitor = tmp_path / "monitor"
    monitor.write_text(f"#!/bin/sh\ntouch {tmp_path}/monitor-ran\n")
    monitor.chmod(0o755)
    run_git(top, "config", "core.fsmonitor", monitor)
    os.utime(top / "src/a.py", (1, 1))
    index = (top / ".git/index").read_bytes()
    with closing(git.Checkouts().of(str(top))) as checkout:
        assert (checkout.uncommitted, checkout.committed(f"{checkout.top}/src/a.py")) == (set(), b"a\n")
    assert git.ignored([f"{top}/a.log"]) == {f"{top}/a.log"}
    assert ((top / ".git/index").read_bytes(), (tmp_path / "monitor-ran").exists()) == (index, False)


@pytest.mark.parametrize("removed", ["", ".git"], ids=["the checkout", "its .git"])
def test_a_checkout_that_was_removed_has_no_changes_and_no_other_checkout_is_asked(top, monkeypatch, removed):
    inner = make_repository(top / "inner", {"a": ""})
    (top / "src/a.py").write_text("changed")
    monkeypatch.chdir(top)
    with closing(git.Checkouts().of(str(inner))) as checkout:
        shutil.rmtree(inner / removed)
        assert (checkout.uncommitted, checkout.committed_since(0)) == (set(), set())
        assert checkout.committed(f"{checkout.top}/a") is None


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (lambda checkout: checkout.uncommitted, set()),
        (lambda checkout: checkout.committed(f"{checkout.top}/src/a.py"), None),
        (lambda checkout: checkout.ignored_among([b"a"]), {b"a"}),
    ],
    ids=["uncommitted", "committed", "ignored"],
)
def test_a_checkout_that_is_removed_just_as_git_starts_raises_nothing(top, monkeypatch, question, answer):
    start = subprocess.Popen.__init__

    def remove_and_start(*arguments, **options):
        shutil.rmtree(top, ignore_errors=True)
        start(*arguments, **options)

    with closing(git.Checkouts().of(str(top))) as checkout:
        monkeypatch.setattr(subprocess.Popen, "__init__", remove_and_start)
        assert question(checkout) == answer


def test_locks_are_found_while_git_prunes_a_folder_of_refs(top, monkeypatch):
    pruned = top / ".git/refs/heads/plans"
    pruned.mkdir()
    (top / ".git/refs/heads/main.lock").touch()
    scan = os.scandir

    def prune_and_scan(folder):
        if os.path.normpath(folder) == str(pruned):
            with suppress(FileNotFoundError):
                pruned.rmdir()
        return scan(folder)

    monkeypatch.setattr(os, "scandir", prune_and_scan)
    assert git.locks([str(top)]) == [os.path.realpath(top / ".git/refs/heads/main.lock")]
