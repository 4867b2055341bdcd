"""This module is a scripted model server on loopback. Its ledger is the outside evidence that tower is judged by.

An agent's script is a generator function. It yields one reply for each request, as a list of actions, and the
agent gives its final answer when it returns. A child is told which script to follow by a marker in its prompt.
"""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count


@dataclass
class Spawn:
    """A Spawn is an action that starts a child, which follows the script of this name."""

    name: str
    background: bool = False


@dataclass
class Shell:
    """A Shell is an action that runs a command. With `escalate` it asks to leave the runtime's sandbox."""

    command: str
    escalate: bool = False
    background: bool = False


@dataclass
class Join:
    """A Join is a reply that waits for these children. It is skipped on a runtime whose spawn call itself waits."""

    names: list


@dataclass
class Revive:
    """A Revive is an action that sends more work to a child that has ended."""

    name: str


@dataclass
class Read:
    """A Read is an action that reads a file of the project with the runtime's own tool."""

    path: str


@dataclass
class Write:
    """A Write is an action that writes a whole file of the project with the runtime's own tool."""

    path: str
    content: str


@dataclass
class Raw:
    """A Raw is an action that calls a tool by one runtime's own name and arguments."""

    name: str
    arguments: dict


@dataclass
class Fail:
    """A Fail is a reply that is an HTTP error."""

    status: int
    message: str
    code: str = ""


@dataclass
class Request:
    """A Request is one entry of the ledger. Its times are on the monotonic clock."""

    agent: str
    began: float
    body: str = field(repr=False)
    ended: float | None = None
    tokens: int = 0
    rejected: bool = False


def marker(name):
    """Returns the text that, in a prompt, selects the script of this name."""
    return f"<<{name}>>"


class Model:
    """A Model is a server that answers each agent from its script, and keeps a ledger of the requests.

    Its `dialect` is the Agent under test, which knows the provider's protocol and the runtime's tools.
    """

    def __init__(self, dialect):
        self.dialect = dialect
        self.scripts = {}
        self.ledger = []
        self.side_calls = 0
        self.ids = {}
        self.finished = set()
        self.abandoned = set()
        """A parent no longer waits for these children."""
        self.linger = 0.0
        """A reply takes this many seconds, unless more than `crowd` requests are in flight first."""
        self.crowd = 1_000
        self.capacity = 1_000
        """A request that comes while this many are being served gets a 429."""
        self.headers = {}
        """Each reply that is no error also has these."""
        self._names = {}
        self._running = {}
        self._pending = {}
        self._changed = threading.Condition()
        self._serial = count(1)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def requests(self, *agents):
        return [request for request in self.ledger if request.agent in agents]

    def peak(self, agents, since=0.0):
        """Returns the largest number of these agents' requests that were in flight at once."""
        requests = [request for request in self.requests(*agents) if request.began >= since]
        return max(sum(r.began <= other.began < (r.ended or float("inf")) for r in requests) for other in requests)

    @property
    def rejections(self):
        return sum(request.rejected for request in self.ledger)

    def waves(self, agents):
        """Groups these agents, in the order of their first requests, wherever none of them was at work."""
        found = []
        until = 0.0
        for name in dict.fromkeys(request.agent for request in self.requests(*agents)):
            own = self.requests(name)
            if own[0].began > until:
                found.append(set())
            found[-1].add(name)
            until = max(until, own[-1].ended or float("inf"))
        return found

    def linger_until(self, condition, seconds):
        """Keeps the calling script's request in flight until the ledger meets the condition, or the time is up."""
        with self._changed:
            self._changed.wait_for(condition, seconds)

    def was_told(self, agent, words):
        """Tells whether these words were in any request of this agent."""
        return any(words in request.body for request in self.requests(agent))

    def serve(self, handler, body):
        thread, prompt = self.dialect.identify(handler.headers, body)
        if thread is None:
            self.side_calls += 1
            self.dialect.reply(handler, self, body, "ok", next(self._serial), lambda: None)
            return
        with self._changed:
            if thread not in self._names:
                name = self._names[thread] = re.findall(r"<<([\w-]+)>>", prompt)[-1]
                self.ids[name] = thread
                self._running[name] = iter(self.scripts.get(name, list)())
            name = self._names[thread]
            full = sum(not (other.ended or other.rejected) for other in self.ledger) >= self.capacity
            self.ledger.append(request := Request(name, time.monotonic(), json.dumps(body), rejected=full))
            self._changed.notify_all()
        reply = Fail(429, "Too many concurrent requests") if full else self._next_reply(name)

        def finish():
            # This runs before the last bytes go out, since the agent may act on them before this thread runs again.
            with self._changed:
                self._changed.wait_for(lambda: self.peak(self.ids) > self.crowd, 0 if full else self.linger)
                request.tokens = 0 if isinstance(reply, Fail) else TOKENS
                request.ended = time.monotonic()
                if isinstance(reply, str):
                    self.finished.add(name)

        try:
            self.dialect.reply(handler, self, body, reply, next(self._serial), finish)
        finally:
            request.ended = request.ended or time.monotonic()

    def _next_reply(self, name):
        while True:
            reply = self._pending.pop(name, None) or next(self._running[name], f"{name} is finished")
            if not isinstance(reply, Join):
                return reply
            if self.dialect.needs_join and set(reply.names) - self.finished - self.abandoned:
                self._pending[name] = reply
                return [reply]


USAGE = {"input": 1000, "cache_read": 3000, "cache_write": 200, "output": 50}
TOKENS = sum(USAGE.values())


class _Server(ThreadingHTTPServer):
    """A _Server is the model's HTTP server, which serves each request in a thread of its own."""

    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Stays silent, because agents hang up when they are interrupted or killed."""


class _Handler(BaseHTTPRequestHandler):
    """A _Handler passes one request to the model, and writes its reply as an error or as server-sent events."""

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.partition("?")[0] == self.server.model.dialect.path:
            self.server.model.serve(self, body)
        else:
            self.send_error(404)

    def fail(self, failure):
        error = {"type": failure.code or "rate_limit_error", "message": failure.message}
        body = json.dumps({"type": "error", "error": error | ({"code": failure.code} if failure.code else {})}).encode()
        self.send_response(failure.status)
        for name, value in {"content-type": "application/json", "content-length": len(body), "retry-after": 1}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def begin(self):
        self.send_response(200)
        for name, value in {"content-type": "text/event-stream", **self.server.model.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def event(self, kind, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())
