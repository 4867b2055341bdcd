"""A plan's worktree is removed only if it holds no unmerged work."""

import time

from tests.support.archiving import make_old
from tests.support.plans import tables
from tower.clean import worktrees
from tower.paths import Paths
from tower.plans import progress

COMMIT = "echo x > new && git add new && git -c user.name=t -c user.email=t@example.invalid commit -qm work"
TASKS = {
    "spent": "mkdir cache && touch cache/ignored",
    "young": "true",
    "edited": "echo changed > .gitignore",
    "untracked": "git config status.showUntrackedFiles no && touch new",
    "committed": COMMIT,
    "left-behind": f"{COMMIT} && git checkout -q HEAD~",
    "locked": "git worktree lock .",
    "entered": "true",
    "orphaned": "rm .git",
}


def test_only_an_old_worktree_with_nothing_of_its_own_is_removed(home):
    home.git("init", "-q")
    home.write("shop/.gitignore", "cache\n")
    home.git("add", ".")
    home.git("commit", "-qm", "start")
    plan = home.write("plan.toml", tables({"name": name, "command": f"{do}; false"} for name, do in TASKS.items()))
    home.tower("run", plan, check=False)
    (parent,) = (home.state / "worktrees").iterdir()
    make_old(parent)
    (parent / "young/.gitignore").touch()
    paths = Paths(home.env)
    with progress.locked(paths.plans / parent.name):
        assert {found.obstacle for found in worktrees.survey(paths, time.time())} == {"this plan is already running"}
    home.start("sleep", "600", cwd=parent / "entered")

    printed = home.tower("clean", "--older-than", "30d", "--yes").stdout

    assert {folder.name for folder in parent.iterdir()} == TASKS.keys() - {"spent"}
    assert "/spent" not in home.git("worktree", "list").stdout
    for name, reason in {
        "edited": "it has uncommitted changes",
        "untracked": "it has uncommitted changes",
        "committed": "it has commits that are not merged",
        "left-behind": "it has commits that are not merged",
        "locked": "it is locked",
        "entered": "a process is working in it",
        "orphaned": "git does not know it as a worktree",
    }.items():
        assert f"/{name}: {reason}." in printed
