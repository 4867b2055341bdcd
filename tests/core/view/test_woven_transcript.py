"""A message stands once in its thread's transcript, at the place where the thread got it."""

from tower.core.messages import AgentMessage, wording
from tower.core.transcript import Entry, Excerpt
from tower.core.view.woven_transcript import EntryStream, woven

WAITING = AgentMessage("1", "t", "Keep password login.", sent_at=11)
DELIVERED = WAITING.settled("delivered", 25)
BEFORE = [Entry(10, "said", "I will drop it.", position=1), Entry(20, "call", "ls", position=2)]
AFTER = [Entry(26, "note", wording([WAITING]), position=3), Entry(30, "said", "I will keep it.", position=4)]


def texts(entries):
    return [entry.full_text for entry in entries]


def test_a_delivered_message_takes_the_place_of_the_logs_copy():
    entries = woven(BEFORE + AFTER, [DELIVERED], has_earlier=False, has_later=False)

    assert texts(entries) == ["I will drop it.", "ls", "Keep password login.\n[delivered]", "I will keep it."]


def test_a_message_stands_after_a_reply_that_was_in_flight_when_it_was_handed_over():
    entries = woven(BEFORE + AFTER, [WAITING.settled("delivered", 12)], has_earlier=False, has_later=False)

    assert texts(entries)[1:3] == ["ls", "Keep password login.\n[delivered]"]


def test_the_logs_copy_stays_where_tower_has_no_such_message():
    assert woven(AFTER, [], has_earlier=False, has_later=False) == AFTER


def test_a_message_is_left_out_of_a_part_that_does_not_reach_its_time():
    assert woven(BEFORE, [DELIVERED], has_earlier=False, has_later=True) == BEFORE
    assert woven(AFTER[1:], [DELIVERED], has_earlier=True, has_later=False) == AFTER[1:]


def test_an_undeliverable_message_says_why():
    failed = WAITING.settled("undeliverable", 40, "the thread has ended")

    last = woven(BEFORE, [failed], has_earlier=False, has_later=False)[-1]

    assert (last.kind, last.full_text) == ("note", "Keep password login.\nthe thread has ended\n[undeliverable]")


def test_a_stream_gives_a_message_once_for_each_state_and_a_repeated_entry_once():
    stream = EntryStream()

    first = stream.take(Excerpt(BEFORE, 0, 2, False, False), [WAITING])
    again = stream.take(Excerpt(BEFORE[1:], 2, 2, True, False), [WAITING])
    last = stream.take(Excerpt(BEFORE[1:] + AFTER, 2, 5, True, False), [DELIVERED])

    assert texts(first) == ["I will drop it.", "Keep password login.\n[waiting]", "ls"]
    assert again == []
    assert texts(last) == ["Keep password login.\n[delivered]", "I will keep it."]
