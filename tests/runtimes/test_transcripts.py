"""Each runtime's log reads as a transcript, the same from either end and in pages of any size."""

import json
import shutil
import sqlite3
import tracemalloc
from contextlib import closing

import pytest
import zstandard

from tests.support.logs import Rollout, Transcript
from tests.support.paths import CAPTURE_FOLDER
from tests.support.transcripts import backwards, forwards, said, transcripts
from tower.runtimes.base import Rewritten
from tower.runtimes.common import transcript as paging
from tower.runtimes.common.transcript import last_words
from tower.runtimes.opencode import transcript as opencode

CAPTURES = sorted(path.parent.name for path in CAPTURE_FOLDER.glob("*/expected.json"))


def captured(name, thread):
    return transcripts(CAPTURE_FOLDER / name / "home")[thread]


def only(home, brief=False):
    (transcript,) = transcripts(home, brief).values()
    return transcript


@pytest.mark.parametrize("name", CAPTURES)
def test_pages_of_any_size_give_the_same_entries_in_both_directions(name, monkeypatch):
    home = CAPTURE_FOLDER / name / "home"
    whole = {thread: forwards(transcript) for thread, transcript in transcripts(home).items()}
    monkeypatch.setattr(paging, "PAGE_BYTES", 12_000)
    monkeypatch.setattr(opencode, "PAGE_BYTES", 1)

    for thread, transcript in transcripts(home).items():
        entries = whole[thread]
        assert "prompt" in [entry.kind for entry in entries[:2]]
        assert backwards(transcript) == forwards(transcript) == entries
        assert sorted({entry.key for entry in entries}) == [entry.key for entry in entries]
        assert entries[-1] in transcript.after(entries[-1].position).entries


@pytest.mark.parametrize("name", CAPTURES)
def test_a_brief_transcript_has_the_same_prompts_words_and_calls(name):
    home = CAPTURE_FOLDER / name / "home"
    brief = transcripts(home, brief=True)
    for thread, transcript in transcripts(home).items():
        wanted = [(entry.kind, entry.text) for entry in forwards(transcript) if entry.kind not in ("result", "thought")]
        assert [(entry.kind, entry.text) for entry in forwards(brief[thread])] == wanted


def test_claude_shows_a_forks_own_work_with_its_diff():
    entries = forwards(captured("claude-interactive-mix", "ad27ff969b26f572f"))[1:]

    assert [entry.kind for entry in entries] == ["prompt", "call", "result", "call", "result", "said"]
    assert entries[0].text == "[[twin]] Do the twin task."
    assert (entries[3].text, entries[3].form) == ("Edit /home/dev/shop/config.py", "diff")
    assert entries[3].detail.endswith("-True\n+False")
    assert entries[4].call == entries[3].call


def test_codex_shows_each_thing_once_and_none_that_a_fork_copied():
    assert said(forwards(captured("codex-fork_resume_compact", "01a2ad10-da0f-7ea2-9900-15fe9ddc8cd7"))) == [
        ("prompt", "TASK:heir"),
        ("call", "patch src/heir.py\n--- /dev/null\n+++ src/heir.py\n+X = 1"),
        ("result", ""),
        ("said", "heir finished"),
    ]
    root = said(forwards(captured("codex-fork_resume_compact", "01a2ad10-d6ae-7d23-8be7-3fc7a278eab5")))
    assert root[5:7] == [("call", "ls"), ("result", "PLAN.md\nsrc")]
    assert root.count(("note", "The conversation was compacted.")) == 1
    legacy = said(forwards(captured("codex-legacy_v1", "01a2ad10-e1fa-70f0-b9eb-3dc98330ed3a")))
    assert [text for kind, text in legacy if kind in ("prompt", "said")] == ["TASK:heir", "Finished."]


def test_codex_shows_the_same_words_again_when_they_are_said_again(tmp_path):
    log = Rollout(tmp_path, "a").start()
    content = [{"type": "text", "text": "Done."}]
    for _ in range(2):
        log.event("item_completed", item={"type": "AgentMessage", "content": content})
        log.line("response_item", type="message", role="assistant", content=content)
    log.finish()

    assert said(forwards(only(tmp_path))) == [("said", "Done.")] * 2


def test_dsh_shows_commands_with_their_output_and_status():
    assert said(forwards(captured("dsh-fanout", "1471d417-6697-4862-9cc2-b0170a02e090"))) == [
        ("prompt", "ROLE:c do your part"),
        ("thought", "Planning."),
        ("call", "sleep 4; echo ok"),
        ("result", "ok"),
        ("call", "echo bad >&2; exit 3"),
        ("result", "[stderr]\nbad\n[exit 3]"),
        ("said", "c finished."),
    ]
    fork = forwards(captured("dsh-fork", "c104bdc7-066f-4906-ad3d-f87ac42f4f30"))
    assert [entry.text for entry in fork if entry.kind == "prompt"] == ["ROLE:twin do your part"]


def test_both_versions_of_opencode_show_calls_and_failures():
    first = said(forwards(captured("opencode-conflict", "ses_d52f79471ffezhi1ZtUTZdF5sI")))
    assert first[:4] == [
        ("prompt", "[[log]] Do your part."), ("thought", "Thinking."), ("call", "sleep 8"), ("result", "(no output)")
    ]  # fmt: skip
    assert said(forwards(captured("opencode2-swarm", "ses_d52f25884ffeWe7J3Mv81F0KBu")))[2:] == [
        ("call", "sleep 100 | cat"),
        ("result", "Tool execution interrupted\n[failed]"),
        ("note", "The turn was interrupted."),
    ]


def test_an_opencode_reply_that_changes_is_read_again_with_the_same_keys(tmp_path):
    shutil.copytree(CAPTURE_FOLDER / "opencode2-swarm/home", tmp_path, dirs_exist_ok=True)
    session = "ses_d52f2596cffe84AN4C78nnfAsg"
    transcript = transcripts(tmp_path)[session]
    position = transcript.before().end

    def write_reply(state, times):
        parts = [{"type": "tool", "id": "c", "name": "shell", "state": {"input": {"command": "make"}} | state}]
        row = session, 2e12, 2e12, json.dumps({"time": times, "content": parts})
        with closing(sqlite3.connect(next(tmp_path.rglob("*.db")), isolation_level=None)) as database:
            database.execute("REPLACE INTO session_message VALUES ('new', ?, 'assistant', 900, ?, ?, ?)", row)

    write_reply({"status": "running"}, {})
    running = transcript.after(position)
    write_reply({"status": "completed", "content": [{"text": "no"}], "metadata": {"exit": 2}}, {"completed": 2e12})
    ended = transcript.after(running.end)

    assert said(ended.entries) == [("call", "make"), ("result", "no\n[exit 2]")]
    assert running.entries == ended.entries[:1]
    assert transcript.after(ended.end).entries == []


def test_a_line_is_shown_only_once_it_is_whole(tmp_path):
    log = Transcript(tmp_path, "s").user("first")
    transcript = only(tmp_path)
    line = json.dumps({"type": "user", "message": {"content": "second"}}).encode() + b"\n"
    log.raw(b"not a record\n" + line[:20])

    page = transcript.before()
    log.raw(line[20:])

    assert said(page.entries) == [("prompt", "first")]
    assert said(transcript.after(page.end).entries) == [("prompt", "second")]


def test_a_run_of_zeros_is_passed_over_and_the_tail_does_not_wait_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr(paging, "_MAX_REACH", 2 << 20)
    Transcript(tmp_path, "s").user("first").raw(bytes(5 << 20)).user("second")
    transcript = only(tmp_path)

    assert (said(transcript.before().entries), transcript.before().has_earlier) == ([("prompt", "second")], True)
    assert said(backwards(transcript)) == [("prompt", "first"), ("prompt", "second")]
    assert backwards(transcript) == forwards(transcript)


def test_a_log_that_has_shrunk_says_so(tmp_path):
    log = Transcript(tmp_path, "s").user("first").user("second")
    transcript = only(tmp_path)
    end = transcript.before().end
    log.path.write_bytes(log.path.read_bytes()[:50])

    with pytest.raises(Rewritten):
        transcript.after(end)


def test_a_compressed_log_reads_like_a_plain_one(tmp_path, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_BYTES", 2000)
    log = Rollout(tmp_path, "a")
    for number in range(50):
        log.event("user_message", message=f"prompt {number}")
    plain = forwards(only(tmp_path))
    log.path.with_name(f"{log.path.name}.zst").write_bytes(zstandard.compress(log.path.read_bytes()))
    log.path.unlink()

    assert len(plain) == 50
    assert forwards(only(tmp_path)) == backwards(only(tmp_path)) == plain


def test_a_huge_output_is_cut_with_a_note_and_never_loaded(tmp_path):
    output = "first line\n" + 'a "line" of output\n' * 1_000_000 + "last line"
    Transcript(tmp_path, "s").call("c", "Bash", command="make").result("c", output).reply("r", 1)
    transcript = only(tmp_path)

    tracemalloc.start()
    entries = backwards(transcript)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert [entry.kind for entry in entries] == ["call", "result", "said"]
    text = entries[1].text
    assert (text[:10], text[-9:], len(text) < 40_000) == ("first line", "last line", True)
    assert "MiB cut by tower" in text
    assert peak < len(output) / 2
    assert forwards(transcript) == entries


def test_a_line_that_claude_writes_again_is_shown_once(tmp_path):
    Transcript(tmp_path, "s").reply("r", 1, uuid="u").reply("r", 90, uuid="u").reply("later", 1, uuid="v")

    assert said(forwards(only(tmp_path))) == [("said", "Done.")] * 2


def test_escapes_are_removed_and_markup_stays(tmp_path):
    Transcript(tmp_path, "s").user("\x1b]0;title\x07[bold]a[/bold] \x1b[31m<b>b</b>\u202e")

    assert said(forwards(only(tmp_path))) == [("prompt", "[bold]a[/bold] <b>b</b>")]


def test_what_tower_told_a_thread_is_a_note_and_other_hooks_are_left_out(tmp_path):
    log = Transcript(tmp_path, "s").user("go")
    log.line("attachment", attachment={"type": "hook_additional_context", "content": ["[tower] Stop.", "Lint first."]})
    log.user("Stop hook feedback:\n[tower] Go on.", isMeta=True)

    assert said(forwards(only(tmp_path)))[1:] == [("note", "[tower] Stop."), ("note", "[tower] Go on.")]


def test_last_words_are_found_behind_later_output(tmp_path):
    log = Transcript(tmp_path, "s").reply("r", 1, blocks=[{"type": "text", "text": "I will reset it."}])
    for number in range(10):
        log.result(f"c{number}", "x" * 30_000)

    assert last_words(only(tmp_path)) == "I will reset it."
