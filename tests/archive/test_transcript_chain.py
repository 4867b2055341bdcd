"""A request finds its excerpt by position, by time or by words, across all the logs of a thread."""

import pytest

from tests.support.logs import Rollout
from tests.support.transcripts import backwards, forwards
from tower.archive.transcript_chain import TranscriptChain
from tower.link import messages as msg
from tower.runtimes import registry
from tower.runtimes.common import transcript


@pytest.fixture
def chain(tmp_path, monkeypatch):
    """The prompt with the number N has the time 1003 + 1.5 N, or 2703 + 1.5 N from the second log on."""
    monkeypatch.setattr(transcript, "PAGE_BYTES", 1000)
    monkeypatch.setattr(transcript, "_CONTEXT_BYTES", 300)
    codex = registry.load({"HOME": str(tmp_path)})["codex"]
    logs = Rollout(tmp_path, "a", 1000), Rollout(tmp_path, "a", 3000, suffix="_b")
    for number in range(400):
        logs[number // 200].event("user_message", message=f"prompt {number}.")
    return TranscriptChain([codex.transcript(codex.identify(log.path)) for log in logs])


def test_two_logs_read_as_one_from_either_end(chain):
    entries = forwards(chain)

    assert [entry.text for entry in entries] == [f"prompt {number}." for number in range(400)]
    assert backwards(chain) == entries


@pytest.mark.parametrize("number", [0, 1, 57, 199, 200, 333, 399])
def test_the_excerpt_for_a_moment_holds_the_last_entry_before_it(chain, number):
    wanted = forwards(chain)[number]

    excerpt = chain.excerpt(msg.Read("a", until=wanted.at + 0.5))

    assert wanted in excerpt.entries
    assert len(excerpt.entries) < 60


def test_there_is_nothing_before_the_first_entry(chain):
    assert [entry for entry in chain.excerpt(msg.Read("a", until=5)).entries if entry.at <= 5] == []


@pytest.mark.parametrize("forward", [True, False])
def test_a_search_passes_over_the_pages_without_a_match(chain, forward):
    def search(query):
        page = chain.excerpt(msg.Read("a", forward=forward, query=query))
        while not any(entry.matches(query) for entry in page.entries):
            if not (page.has_later if forward else page.has_earlier):
                return None
            page = chain.excerpt(msg.Read("a", page.end if forward else page.start, forward, query=query))
        return page

    for number in (30, 370):
        assert len(search(f"PROMPT {number}.").entries) < 15
    assert search("nowhere") is None
