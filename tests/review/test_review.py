"""Review, revert and recovery, through the installed command and a real daemon, judged by the files on disk."""

import json
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.home import until
from tests.support.paths import FORMATS
from tests.support.players import Player


@pytest.fixture
def crew(home):
    home.tower("attach", "codex", "--yes")
    Player(home, "root")
    return Player(home, "ann", "root"), Player(home, "bob", "root")


def repository(home, **files):
    home.git("init", "-q")
    for name, content in files.items():
        home.write(f"shop/{name}", content)
    home.git("add", ".")
    home.git("commit", "-qm", "start", "--allow-empty")


def text(home, name):
    return (home.project / name).read_text()


def own(home, thread):
    return home.review(thread)["threads"][0]


def test_a_revert_in_a_file_that_another_thread_changed_too_shows_its_diff_asks_and_can_be_undone(home, crew):
    ann, bob = crew
    repository(home, cart="one\n-\ntwo\n-\n")
    ann.run("sed -i.bak s/one/ONE/ cart; echo ann >> cart")
    bob.run("sed -i.bak s/two/TWO/ cart; echo bob >> cart")
    assert "still at work" in home.tower("revert", "ann", "--yes", check=False).stderr
    ann.finish()

    asked = home.tower("revert", "ann", input="n\n", check=False)
    assert ("-ONE\n+one\n" in asked.stdout, text(home, "cart")) == (True, "ONE\n-\nTWO\n-\nann\nbob\n")
    home.tower("revert", "ann", input="y\n")
    assert (text(home, "cart"), home.thread("ann")["verdict"]) == ("one\n-\nTWO\n-\nbob\n", "reverted")

    home.tower("daemon", "stop")
    assert home.thread("ann")["verdict"] == "reverted"
    assert "the revert of ann" in home.tower("undo").stdout
    assert (sorted(text(home, "cart").split()), home.thread("ann")["verdict"]) == (
        ["-", "-", "ONE", "TWO", "ann", "bob"],
        "untested",
    )


def test_a_revert_that_would_damage_anothers_work_changes_no_file(home, crew):
    ann, bob = crew
    ann.run("echo a > alone; echo 'tax = 1' > shared")
    bob.run("echo 'rate = 2' >> shared")
    ann.finish()
    refused = home.tower("revert", "ann", "--yes", check=False)
    assert (refused.returncode, "would damage what bob did" in refused.stderr) == (1, True)
    assert (text(home, "alone"), text(home, "shared")) == ("a\n", "tax = 1\nrate = 2\n")


def test_binary_files_renames_and_non_ascii_paths(home, crew):
    ann, _ = crew
    repository(home, **{"logo.png": b"\x89PNG\0old", "old name.sh": "echo hi\n", "주문/é.txt": "가\n"})
    (home.project / "old name.sh").chmod(0o755)
    home.git("commit", "-qam", "mode")
    ann.run(r"printf '\0new' > logo.png; mv 'old name.sh' new.sh; echo 나 >> 주문/é.txt")
    ann.finish()

    review = home.review("ann")
    assert {Path(file["path"]).name: file["diff"] for file in review["threads"][0]["files"]} == {
        "logo.png": "--- logo.png\n+++ logo.png\nbinary: 8 bytes before, 4 after\n",
        "new.sh": "--- old name.sh\n+++ new.sh\nrenamed\n",
        "é.txt": "--- 주문/é.txt\n+++ 주문/é.txt\n@@ -1 +1,2 @@\n 가\n+나\n",
    }
    assert (review["unattributed"], "+나" in home.tower("review", "ann").stdout) == ([], True)
    home.tower("revert", "ann", "--yes")
    assert home.git("status", "--porcelain").stdout == ""


def test_outside_a_repository_all_works_but_what_needs_git(home, crew):
    ann, _ = crew
    ann.run("echo a > new")
    ann.finish()
    review = home.review("ann")
    (file,) = review["threads"][0]["files"]
    assert (file["on_disk"], file["committed"], review["unattributed"]) == ("yes", None, None)
    home.tower("revert", "ann", "--yes")
    assert list(home.project.iterdir()) == []


def test_a_change_is_committed_when_its_own_lines_are_and_the_rest_is_unattributed(home, crew):
    ann, bob = crew
    repository(home, cart="one\n", other="x\n")
    ann.run("echo ann >> cart && make -f /dev/null --version && true")
    ann.finish()
    assert own(home, "ann")["verdicts"] == ["untested", "uncommitted"]
    home.git("commit", "-qam", "ann's")
    bob.run("echo bob >> cart")
    home.write("shop/other", "by hand\n")
    assert own(home, "ann")["verdicts"] == ["untested"]
    assert home.review("ann")["unattributed"] == [str(home.project / "other")]
    home.write("shop/cart", "one\n")
    assert own(home, "ann")["verdict"] == "overwritten"

    home.tower("accept", "root")
    assert [thread.get("verdict") for thread in home.ls()["threads"] if thread["id"] != "root"] == ["accepted", None]


def test_lost_lines_come_back_once_and_protect_then_guards_them(home, crew):
    ann, bob = crew
    home.write("shop/notes", "top\nend\n")
    bob.run("cat notes")
    ann.run("sed -i.bak s/top/TOP/ notes")
    bob.run(r"printf 'top\nend\nbob\n' > notes")

    assert "Lost from ann:\n  TOP" in home.tower("recover", "notes", "--yes").stdout
    assert (text(home, "notes"), home.alerts("conflict")) == ("TOP\nend\nbob\n", [])
    assert "no thread's change is missing" in home.tower("recover", "notes", "--yes", check=False).stderr
    home.tower("guard", "all", "protect")
    assert "the operator changed" in bob.run("echo again > notes")


@pytest.mark.parametrize("recovered", [False, True])
def test_reverting_the_thread_that_overwrote_leaves_the_others_line_there_once(home, crew, recovered):
    ann, bob = crew
    home.write("shop/notes", "top\n")
    ann.run("echo ann >> notes")
    bob.run(r"printf 'top\nbob\n' > notes")
    bob.finish()
    if recovered:
        home.tower("recover", "notes", "--yes")
    home.tower("revert", "bob", "--yes")
    assert text(home, "notes") == "top\nann\n"


def test_a_line_that_was_only_reformatted_is_still_on_disk(home, crew):
    ann, _ = crew
    ann.run("""echo "name='shop'" > settings.py""")
    ann.finish()
    home.write("shop/settings.py", 'name = "shop"\n')
    assert own(home, "ann")["files"][0]["on_disk"] == "yes"


def test_lost_lines_that_do_not_merge_are_shown_and_nothing_changes(home, crew):
    ann, bob = crew
    home.write("shop/tax", "TAX = 0\n")
    ann.run("echo 'TAX = 1' > tax")
    bob.run("echo 'TAX = 2' > tax")
    failed = home.tower("recover", "tax", "--yes", check=False)
    assert failed.stderr.splitlines()[1:] == [
        "  TAX = 1",
        "These do not merge cleanly with the file as it is now, so nothing was changed.",
    ]
    assert (failed.returncode, text(home, "tax")) == (1, "TAX = 2\n")


def test_a_lost_write_between_two_sessions_that_take_turns_stays_in_both_their_reports(home):
    home.tower("attach", "codex", "--yes")
    home.write("shop/config", "A = 1\n")
    first = Player(home, "first")
    first.run("cat config")
    first.finish()
    second = Player(home, "second")
    second.run("echo 'B = 2' >> config")
    second.finish()
    first.begin_turn()
    first.run("echo 'A = 3' > config")
    first.finish()

    assert home.alerts("conflict") == ["overwrite of config by shop (second), shop (first)"]
    home.tower("daemon", "stop")
    for session in ("first", "second"):
        (conflict,) = json.loads(home.tower("report", session, "--json").stdout)["conflicts"]
        assert (conflict["kind"], conflict["threads"]) == ("overwrite", ["second", "first"])
        assert "shop (second), shop (first)" in home.tower("report", session).stdout


def test_the_users_own_edit_that_a_thread_overwrote_alerts_until_it_is_recovered(home, crew):
    ann, _ = crew
    home.write("shop/notes", "top\n")
    ann.run("echo end >> notes")
    ann.run("cat notes")
    home.write("shop/notes", "mine\ntop\nend\n")
    ann.run(r"printf 'top\nend\nann\n' > notes")
    assert until(lambda: home.alerts("conflict")) == ["overwrite of your edit in notes by ann"]
    assert "Lost from you, or a program:\n  mine" in home.tower("recover", "notes", "--yes").stdout
    assert (text(home, "notes"), home.alerts("conflict")) == ("mine\ntop\nend\nann\n", [])


def test_yes_does_not_cover_a_change_that_may_be_the_users(home, crew):
    ann, _ = crew
    home.write("shop/notes", "top\n")
    ann.run("""echo ann >> notes; awk 'BEGIN { print "mine" >> "notes" }' """)
    ann.finish()
    assert own(home, "ann")["files"][0]["certain"] is False
    refused = home.tower("revert", "ann", "--yes", check=False)
    assert ("cannot tell whether" in refused.stderr, text(home, "notes")) == (True, "top\nann\nmine\n")
    assert "Check that the diff" in home.tower("revert", "ann", input="y\n").stdout
    home.tower("undo")
    home.tower("revert", "ann", "--yes", "--force")
    assert text(home, "notes") == "top\n"


def test_what_a_program_writes_is_inferred_and_one_file_can_be_accepted_or_reverted(home, crew):
    ann, _ = crew
    repository(home)
    ann.run("touch made; echo a > a; echo b > b")
    ann.finish()
    home.tower("accept", "ann", "--file", "a")
    assert "did not change that file" in home.tower("revert", "ann", "--file", "no", "--yes", check=False).stderr
    home.tower("revert", "ann", "--file", "b", "--yes", cwd=home.top)
    files = {Path(file["path"]).name: (file["inferred"], file["ruling"]) for file in own(home, "ann")["files"]}
    assert files == {"a": (False, "accept"), "b": (False, "revert"), "made": (True, None)}
    assert "overwritten" not in own(home, "ann")["verdicts"]
    home.tower("accept", "ann", "--file", "made")
    assert (home.thread("ann")["verdict"], (home.project / "b").exists()) == ("accepted", False)


def test_a_write_that_protect_refused_shows_once_its_thread_has_ended(home, crew):
    ann, bob = crew
    home.tower("guard", "all", "protect")
    ann.run("echo ann > notes")
    assert "tower refused this write" in bob.run("echo bob > notes")
    bob.finish()
    assert home.alerts("write_refused") == ["ended after protect refused its write to notes"]
    assert home.thread("bob")["verdict"] == "write_refused"


def kept(home, table):
    with closing(sqlite3.connect(home.state / "copies.db")) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_copies_are_private_deduplicated_and_never_of_ignored_files(home, crew):
    ann, _ = crew
    repository(home, **{".gitignore": ".env\n"})
    os.mkfifo(home.project / "pipe")
    ann.run("echo same > a; echo same > b; echo SECRET > .env; echo x > .git/description; false && echo > pipe")
    ann.finish()
    assert (
        "Left as they are, since tower kept no copy: .env"
        in home.tower("revert", "ann", input="n\n", check=False).stdout
    )
    assert (kept(home, "revisions"), kept(home, "contents")) == (2, 1)
    assert stat.S_IMODE((home.state / "copies.db").stat().st_mode) == 0o600


def test_past_its_cap_the_store_drops_the_oldest_and_will_not_revert_by_halves(home, crew):
    ann, bob = crew
    home.write(".config/tower/config.toml", 'copies = "250kB"')
    home.ls()
    for player, name in ((ann, "a"), (ann, "b"), (bob, "c")):
        player.run(f"head -c 100000 /dev/urandom > {name}")
    for player in crew:
        player.finish()
    assert "dropped for room" in home.tower("revert", "ann", "--yes", check=False).stderr
    home.tower("revert", "bob", "--yes")
    assert (kept(home, "contents"), sorted(path.name for path in home.project.iterdir())) == (2, ["a", "b"])


def test_a_damaged_store_of_copies_is_named_and_stops_no_order(home):
    path = home.write(".local/state/tower/copies.db", "not a database, but long enough to be read as one")
    home.tower("attach", "codex", "--yes")
    assert Player(home, "ann").run("echo a > a") == ""
    home.tower("pause", "all")
    assert f"{path} is damaged" in home.alerts("unreadable")[0]


@pytest.mark.parametrize("copies", ["copies-1.sql", "copies-2.sql"])
def test_stores_of_each_format_open(home, copies):
    home.state.mkdir(parents=True)
    for name, script in (("tower.db", "database-2.sql"), ("copies.db", copies)):
        with closing(sqlite3.connect(home.state / name)) as database:
            sql = FORMATS.joinpath(script).read_text()
            database.executescript(sql.replace("/shop", str(home.project)))
    assert "waves 8 (30s apart) on all" in home.tower("orders").stdout
    home.write("shop/cart", "old\n")
    home.tower("undo")
    assert text(home, "cart") == "new\n"
