"""A session is lost only if its last turn was open when its process went."""

import pytest

from tests.runtimes.opencode.test_logs import Writer
from tests.support.logs import Transcript, look, rows

THINKING = [{"type": "thinking", "thinking": "Hm."}]
INTERRUPTED = "[Request interrupted by user for tool use]"


class Prompted(Transcript):
    """A Prompted is a transcript whose replies count their prompts, so that the index can skim its steps."""

    def reply(self, id, *given, **fields):
        return super().reply(id, *given, counts={"input_tokens": 5}, requestId=id, **fields)


def synthetic(log):
    return log.line("assistant", message={"model": "<synthetic>", "content": "No response requested."})


CLAUDE = {
    "an old call got no result": (lambda log: log.call("c", "Grep").user("Next.").reply("2", 1, None), "done"),
    "thinking follows the words": (lambda log: log.reply("1", 1, None).reply("1", 9, None, THINKING), "done"),
    "it was handed over": (lambda log: log.call("c", "Grep").line("continued-in"), "done"),
    "it was resumed and left": (lambda log: synthetic(log.call("c", "Grep")), "done"),
    "it was compacted": (lambda log: log.reply("1", 1).user("/compact keep the tests"), "done"),
    "a note went to its memory": (
        lambda log: log.reply("1", 1).user("<user-memory-input>x</user-memory-input>"),
        "done",
    ),
    "it was reminded": (lambda log: log.reply("1", 1).user("<system-reminder>Renamed.</system-reminder>"), "done"),
    "a tool ended the turn": (lambda log: log.call("c", "StructuredOutput").result("c", toolEndsTurn=True), "done"),
    "a call was interrupted": (lambda log: log.call("c", "Grep").result("c", INTERRUPTED, failed=True), "killed"),
    "its reply was cut off": (lambda log: log.reply("1", 1, "max_tokens"), "failed"),
    "its last call got no result": (lambda log: log.reply("1", 1, None).call("c", "Grep"), "lost"),
    "its last prompt got no reply": (lambda log: log.reply("1", 1, None).user("Next."), "lost"),
    "its last result got no reply": (lambda log: log.call("c", "Grep").result("c"), "lost"),
}


@pytest.mark.parametrize("how", CLAUDE)
def test_how_a_claude_code_session_without_a_process_ended(tmp_path, how):
    write, state = CLAUDE[how]
    write(Prompted(tmp_path, "s").user("Go."))
    assert rows(tmp_path)["s"].state == look(tmp_path).rows["s"].state == state


@pytest.mark.parametrize(
    ("finish", "tokens", "has_call", "state"),
    [(None, 5, False, "done"), ("unknown", 5, False, "done"), (None, 0, True, "done"), (None, 5, True, "lost")],
    ids=["no reason", "an unknown reason", "the user's own command", "a call that nothing followed"],
)
def test_how_an_opencode_session_without_a_process_ended(tmp_path, finish, tokens, has_call, state):
    database = Writer(tmp_path)
    database.clock = iter(range(1_700_000_000_000, 1_800_000_000_000))
    database.session("s")
    if has_call:
        database.tool("s", "m", "bash", input={"command": "ls"})
    database.message("s", "m", finish=finish, tokens={"input": tokens})
    database.connection.close()
    assert rows(tmp_path)["s"].state == state
