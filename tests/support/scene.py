"""One fixed moment for the screen to draw, served by the real core in place of a daemon."""

import asyncio
from types import SimpleNamespace

from msgspec.structs import replace

from tests.support.world import ATTACHED, World
from tower.core import events as ev
from tower.core.survey import detail
from tower.core.views import Overview
from tower.link import messages as msg
from tower.ui.app import TowerApp

NOON = 1_798_200_000.0
SHOP = "/home/dev/shop"


class Scene(World):
    def __init__(self):
        super().__init__(NOON)
        self.reaches = [
            replace(ATTACHED, runtime="codex", title="Codex"),
            replace(ATTACHED, runtime="claude", title="Claude Code"),
        ]
        self.performed, self.older = [], 0
        self._changed = asyncio.Event()

    def app(self):
        return TowerApp(SimpleNamespace(views=self.views, ask=self.answer), clock=lambda: self.now)

    def take(self, decisions):
        super().take(decisions)
        self._changed.set()

    async def views(self, history):
        folders = ("/home/dev/.codex/sessions", "/home/dev/.codex/archived_sessions", "/home/dev/.claude/projects")
        while True:
            self._changed.clear()
            yield self.survey().view(0 if history else self.now - 3600, Overview(folders=folders, older=self.older))
            await self._changed.wait()

    async def answer(self, request, expected):
        match request:
            case msg.Describe():
                return msg.Described(detail(self.tree.threads[request.thread]))
            case msg.Give():
                return msg.Said([self.order(request.intent)])
            case msg.Undo():
                self.undo()
                return msg.Said(["undone"])
            case msg.Preview():
                listed = ["Threads:", "  search (waiting)", "  reindex (asking)", "  synonyms (running)"]
                return msg.Said(
                    ["Kill search: 3 threads, 1 process", *listed, "Processes:", "  4242 pytest tests/search"]
                )
            case msg.Answer():
                self.performed.append((request.ref, request.answers))
                return msg.Said(["answered"])
        self.performed.append((request.action, request.target))
        return msg.Said(["done"])

    def agent(self, name, parent, spend, runtime="codex", **about):
        model, window = ("gpt-5.5", 258_400) if runtime == "codex" else ("claude-sonnet-5", 1_000_000)
        self.start(name, parent, runtime=runtime, cwd=SHOP, context_window=window, **about)
        for minute, thousands in enumerate(spend):
            tokens, at = ev.Tokens(thousands * 100, thousands * 850, 0, thousands * 50), NOON + 60 * minute + 30
            self.tell(ev.TokensSpent, name, tokens, model, thousands * 950, cost=thousands * 0.0025, at=at)
        self.tell(ev.LogRead, name, name, f"/home/dev/.{runtime}/{name}.jsonl", 90_000 * (1 + sum(spend) // 20))


def busy(answerable=False):
    scene = Scene()
    scene.agent("audit", None, [30, 4], "claude")
    scene.agent("lockfile", "audit", [20, 45, 70, 90, 96], "claude")
    scene.agent("licences", "audit", [24, 30], "claude")
    scene.agent("advisories", "audit", [18], "claude")
    scene.agent("shop", None, [40, 6, 5, 5, 6])
    scene.agent("orders", "shop", [21, 26, 28, 30, 31])
    scene.agent("cart", "shop", [30, 32, 20, 14], task="Port the cart endpoints to v2 and keep the old routes working.")
    scene.agent("search", "shop", [25, 3])
    scene.agent("reindex", "search", [22, 9])
    scene.agent("synonyms", "search", [8, 10, 14, 16, 18])
    scene.agent("payments", "shop", [26, 12, 6])
    scene.agent("auth", "shop", [])
    scene.now = NOON + 250
    scene.tell(ev.TurnEnded, "licences", "done", answer="All 212 packages allow redistribution.")
    error = "API Error: Request rejected (429) · Usage limit reached"
    scene.tell(ev.TurnEnded, "advisories", "failed", error, error=error)
    for parent in ("audit", "shop", "search"):
        scene.tell(ev.ToolStarted, parent, "wait", "wait for children", "wait")
    scene.tell(ev.FileWritten, "orders", f"{SHOP}/src/models.py")
    scene.tell(ev.FileWritten, "orders", f"{SHOP}/build.log", inferred=True)
    scene.tell(ev.FileWritten, "cart", f"{SHOP}/src/models.py", whole=True)
    for call, summary, result in (("1", "patch models.py", ""), ("2", "pytest tests/cart", "exit 1")):
        scene.tell(ev.ToolStarted, "cart", call, summary)
        scene.tell(ev.ToolEnded, "cart", call, result)
    scene.tell(ev.ToolStarted, "synonyms", "1", "pytest tests/search")
    scene.tell(ev.ToolStarted, "lockfile", "1", "npm ls --all")
    prompt = ev.Prompt("approve `make db-reset`?", ("once", "always", "reject"))
    scene.tell(ev.QuestionAsked, "reindex", prompt.text, ref="1" if answerable else None, prompts=(prompt,))
    scene.tell(ev.RequestRetried, "payments", "429 Too Many Requests", "rate_limit")
    scene.order("throttle shop 2")
    scene.order("pause cart")
    for name in ("orders", "payments", "cart", "auth"):
        scene.ask(name)
    scene.wait(41)
    return scene
