"""Each session of a shared server is paired with the terminal program that shows it."""

from types import SimpleNamespace

from tower.core.thread import Life, Thread
from tower.runtimes.common.clients import ClientMatcher


def session(name, born, folder="/shop", task=""):
    return Thread(name, born, cwd=folder, task=task, lives=[Life(born + 1, born + 2)])


def client(pid, started, *arguments, folder="/shop"):
    return SimpleNamespace(pid=pid, started=started, folder=lambda: folder, arguments=lambda: ["agent", *arguments])


def matcher():
    return ClientMatcher(lambda arguments: "exec" in arguments, lambda thread: thread.born)


def test_two_sessions_in_one_folder_each_get_their_own_client():
    sessions = [session("first", 101), session("second", 201), session("third", 900)]
    clients = [client(2, 200), client(1, 100), client(9, 150, folder="/elsewhere")]
    assert matcher().match(sessions, clients) == {"first": 1, "second": 2, "third": 2}


def test_an_id_or_a_prompt_in_the_arguments_counts_for_more_than_the_time():
    sessions = [session("old", 10), session("a", 101, task="Port it."), session("b", 102, task="Test it.")]
    clients = [client(1, 100, "Port it."), client(2, 100.5, "Test it."), client(3, 500, "resume", "old", folder="/")]
    assert matcher().match(sessions, clients) == {"old": 3, "a": 1, "b": 2}


def test_a_session_is_closed_with_its_client_until_another_gives_it_a_prompt():
    first, second = session("first", 101), session("second", 201)
    found = matcher()
    found.match([first, second], [client(1, 100), client(2, 200)])
    assert found.match([first, second], [client(1, 100)]) == {"first": 1}
    second.lives.append(Life(300))
    assert found.match([first, second], [client(1, 100)]) == {"first": 1, "second": 1}


def test_a_headless_run_is_never_taken_for_a_session_of_the_terminal_beside_it():
    sessions = [session("open", 101), session("headless", 201)]
    found = matcher()
    assert found.match(sessions, [client(1, 100), client(2, 200, "exec")]) == {"open": 1}
    assert found.match(sessions, [client(1, 100)]) == {"open": 1}
