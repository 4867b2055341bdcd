"""These tests cover the mailbox, and the words that an agent is given."""

from tower.core import messages
from tower.core.messages import AgentMessage, MailboxWriter


def test_a_replay_shows_each_message_as_it_then_stood():
    mailbox = MailboxWriter()
    sent = AgentMessage("1", "t", "Keep it.", 10)
    mailbox.put(sent)
    mailbox.put(given_up := sent.settled("undeliverable", 20, "it ended first"))
    assert [mailbox.as_of("t", moment) for moment in (9, 10, 20)] == [(), (sent,), (given_up,)]
    assert mailbox.waiting() == []


def test_old_settled_messages_are_dropped_but_no_waiting_one(monkeypatch):
    monkeypatch.setattr(messages, "MAX_SETTLED", 2)
    mailbox = MailboxWriter()
    mailbox.put(AgentMessage("waits", "t", "Hello.", 0))
    for number in range(4):
        mailbox.put(AgentMessage(str(number), "t", "Hello.", 1, state="delivered"))
    assert [message.id for message in mailbox.to("t")] == ["waits", "2", "3"]


def test_one_answer_carries_only_as_many_messages_as_a_runtime_passes_on_whole():
    sizes = (messages.MAX_BYTES, 10, 10, messages.MAX_BYTES)
    sent = [AgentMessage(str(number), "t", "x" * size, 0) for number, size in enumerate(sizes)]
    assert [list(messages.first_batch(sent[start:])) for start in (0, 1)] == [sent[:1], sent[1:3]]
