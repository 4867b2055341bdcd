"""One fixed moment for the screen to draw, served by the real core in place of a daemon."""

import asyncio
from functools import partial
from types import SimpleNamespace

from msgspec.structs import replace

from tests.support.recorded import Recorded
from tests.support.world import ATTACHED, World
from tower.core import events as ev
from tower.core.answers import InboxEntry, Permission
from tower.core.conflicts import Conflict
from tower.core.errors import TowerError
from tower.core.orders.types import DEFAULT_BUDGET
from tower.core.replay.summaries import Figures, Summary, summarize
from tower.core.search import Hit, Query
from tower.core.spend import Expense
from tower.core.transcript import Entry, Excerpt
from tower.core.view.parts import detail
from tower.core.view.review import ConflictReview, FileReview, Review, ThreadReview
from tower.core.view.types import Overview
from tower.link import messages as msg
from tower.review.diff import diff
from tower.runtimes.common.permissions import SAME_CALL
from tower.ui.app import TowerApp
from tower.ui.preferences import Preferences
from tower.ui.screens.live import LiveScreen

NOON = 1_798_200_000.0
SHOP = "/home/dev/shop"
_BEFORE = b"from decimal import Decimal\n\nTAX = 0.10\n\n\ndef total(items):\n    return sum(items)\n"
_AFTER = _BEFORE.replace(b"sum(items)", b'sum(items, Decimal("0")) * (1 + TAX)  # with tax')
REVIEW = Review(
    (
        ThreadReview(
            "cart", "cart", SHOP, "done", ("tests_failed", "uncommitted"),
            (FileReview(f"{SHOP}/models.py", "there", False, diff("models.py", "models.py", _BEFORE, _AFTER)),),
            ev.CheckRan("cart", NOON, "pytest tests/cart", 1), "The cart is ported, and all tests pass.",
            check_output="    assert total([]) == 0\nE   TypeError: no tax\nFAILED tests/cart/test_total.py",
        ),
    ),
    (f"{SHOP}/.env.example",),
    (
        ConflictReview(
            Conflict(f"{SHOP}/src/models.py", "overwrite", ("orders", "cart"), NOON),
            (
                ("orders", diff("m", "m", b"A = 1\n", b"A = 1\nORDERS = 2\n")),
                ("cart", diff("m", "m", b"A = 1\n", b"A = 1\nCART = 3\n")),
            ),
            diff("m", "m", b"A = 1\nCART = 3\n", b"A = 1\nCART = 3\nORDERS = 2\n"), "",
        ),
    ),
)  # fmt: skip
OLDER = [
    Summary("audit", "claude", "shop", SHOP, NOON - 50_000, NOON - 41_000, 76,
            Figures(5_250_000, 31.4, False, 0, verdict="tested", files=2),
            title="Audit the lockfile", branch="deps/march", model="claude-sonnet-5",
            first_prompt="Check every package in uv.lock for its licence and for open advisories.",
            last_prompt="Now pin the two that you found.",
            answer="Both are pinned. The routes that used the old client pass their tests again.",
            files=("pyproject.toml", "uv.lock")),
    Summary("docs", "opencode", "site: 문서 번역", "/home/dev/site", NOON - 90_000, NOON - 89_200, 5,
            Figures(412_000, 0.61, True, 2, verdict="overwritten"), logs_gone=True, title="문서 번역"),
    Summary("bench", "dsh", "engine", "/home/dev/engine", NOON - 400_000, NOON - 399_000, 12,
            Figures(90_000, None, True, 0, "failed"), branch="main", first_prompt="Profile the query planner"),
]  # fmt: skip
HITS = [
    Hit("child5", "migrate", NOON + 140, "said", "The refund route still imports the old client."),
    Hit("child2", "migrate", NOON + 30, "call", 'rg -n "old client" src/routes.py'),
    Hit("audit", "audit", NOON - 41_000, "said", "…The routes that used the old client pass their tests again."),
]


def expenses():
    """Returns three weeks of work with free weekends, the last of it on a model that has no price."""
    found = [Expense(NOON, "dsh", "/home/dev/engine", "in-house-7b", ev.Tokens(90_000), 0.0, 90_000)]
    for age in range(21):
        for number, (folder, model) in enumerate([(SHOP, "gpt-5.5"), ("/home/dev/site", "claude-sonnet-5")]):
            if age % 7 not in (5, 6):
                tokens = 400_000 * (1 + (7 * age + 3) % 11) // (1 + 2 * number)
                found.append(Expense(NOON - age * 86_400, "codex", folder, model, ev.Tokens(tokens), tokens / 250_000))
    return found


MODELS = f"{SHOP}/src/models.py"
CART_TRANSCRIPT = [
    Entry(NOON, "prompt", "Port the cart endpoints to v2 and keep the old routes working."),
    Entry(NOON + 40, "call", 'rg -n "class Cart" src', "0", form="command"),
    Entry(NOON + 41, "result", "src/models.py:12:class Cart(Base):", "0"),
    Entry(NOON + 90, "said", "Two steps:\n\n1. Add a `currency` to **Cart**.\n2. Keep `/v1/cart` as an alias."),
    Entry(NOON + 130, "call", f"patch {MODELS}", "1", f"--- {MODELS}\n+++ {MODELS}\n@@\n-TAX = 0\n+TAX = 20", "diff"),
    Entry(NOON + 131, "result", "", "1"),
    Entry(NOON + 200, "call", "pytest tests/cart", "2", form="command"),
    Entry(NOON + 209, "result", "collected 9\n" + "test_cart.py ..\n" * 7 + "1 failed", "2", outcome="exit 1"),
]


class Scene(Recorded, World):
    """A Scene is a World that answers a screen's requests, as a daemon would."""

    def __init__(self):
        super().__init__(NOON)
        self.hooks = [
            replace(ATTACHED, runtime="codex", title="Codex"),
            replace(ATTACHED, runtime="claude", title="Claude Code"),
        ]
        self.performed, self.older = [], 0
        self.transcripts = {}
        self.permissions = {}
        self.expenses = None
        self._changed = asyncio.Event()

    def app(self, **preferences):
        source = SimpleNamespace(views=self.views, ask=self.answer)
        return TowerApp(lambda: LiveScreen(source, self.past(), clock=lambda: self.now), Preferences(**preferences))

    def past(self):
        async def swarms():
            view = self.view(0, Overview())
            yield msg.Listed(summarize(view, view.rows)[:1] + OLDER)

        async def search(text, limit):
            yield msg.Found([hit for hit in HITS if Query(text).matches(hit.excerpt)])

        async def list_expenses(since, until):
            if self.expenses is None:
                raise TowerError("the scene has no expenses")
            yield msg.Expenses([expense for expense in self.expenses if expense.at >= (since or 0)])

        async def timeline(target):
            return self.timeline()

        return SimpleNamespace(
            swarms=swarms,
            search=search,
            expenses=list_expenses,
            timeline=timeline,
            transcripts=lambda host: self.read,
            reviews=lambda host: partial(self.answer, expected=msg.Reviewed),
        )

    def take(self, effects):
        super().take(effects)
        self._changed.set()

    async def views(self, history):
        folders = ("/home/dev/.codex/sessions", "/home/dev/.codex/archived_sessions", "/home/dev/.claude/projects")
        while True:
            self._changed.clear()
            yield self.view(0 if history else self.now - 3600, Overview(folders=folders, older=self.older))
            await self._changed.wait()

    async def read(self, request):
        """A thread's transcript is one page, which is empty unless the scene has one for it."""
        entries = [replace(entry, index=index) for index, entry in enumerate(self.transcripts.get(request.thread, ()))]
        return msg.Transcribed(
            request.thread, Excerpt(entries, 0, 0, False, False), "", self.tree.messages.to(request.thread)
        )

    async def answer(self, request, expected):
        match request:
            case msg.Read():
                return await self.read(request)
            case msg.Describe():
                return msg.Described(
                    detail(self.tree.threads[request.thread], self.snapshot(), lambda call: call.tool_class)
                )
            case msg.Give():
                return msg.TextReply([self.order(request.intent)])
            case msg.Undo():
                self.undo()
                return msg.TextReply(["undone"])
            case msg.Examine() | msg.ExaminePast():
                return msg.Reviewed(REVIEW)
            case msg.Preview(action="revert" | "recover"):
                return msg.TextReply(
                    [f"{request.action} {request.target}: 1 file"], diff=REVIEW.threads[0].files[0].diff
                )
            case msg.Preview():
                listed = ["Threads:", "  search (waiting)", "  reindex (asking)", "  synonyms (running)"]
                return msg.TextReply(
                    ["Kill search: 3 threads, 1 process", *listed, "Processes:", "  4242 pytest tests/search"]
                )
            case msg.ShowQuestion():
                thread = self.tree.threads[request.thread]
                question = self.snapshot().question(thread) or thread.question
                obstacle = "" if question and question.ref else "answer in its own pane"
                permission = self.permissions.get(thread.id)
                said = "The old tables are in the way, so I will reset the database first."
                task = "Rebuild the search index for the v2 schema."
                return msg.QuestionShown(question and InboxEntry(question, permission, task, said, obstacle))
            case msg.LeaveToPane():
                return msg.TextReply([])
            case msg.Dismiss():
                self.performed.append(("dismiss", request.target))
                return msg.TextReply(["dismissed"])
            case msg.Tell() | msg.Perform() if isinstance(request, msg.Tell) or request.reason:
                self.performed.append(request)
                return msg.TextReply(["done"])
            case msg.Answer():
                self.performed.append((request.ref, request.answers, *filter(None, [request.reason])))
                self.tell(ev.QuestionAnswered, request.thread)
                return msg.TextReply(["answered"])
        self.performed.append((request.action, request.target))
        return msg.TextReply(["done"])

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
    scene.permissions["reindex"] = Permission("Run in ~/shop, outside the sandbox", "make db-reset", always=SAME_CALL)
    scene.tell(ev.RequestRetried, "payments", "429 Too Many Requests", "rate_limit")
    scene.transcripts["cart"] = CART_TRANSCRIPT
    scene.order("throttle shop 2")
    scene.order("pause cart")
    for name in ("orders", "payments", "cart", "auth"):
        scene.ask(name)
    scene.wait(41)
    return scene


def sessions():
    """Five sessions: two at work, of which one is only watched, one that waits for its user, and two that are over."""
    scene = Scene()
    scene.hooks.append(replace(ATTACHED, runtime="opencode", title="OpenCode", attached=False))
    scene.agent("lint", None, [12], label="site", task="Fix the lint errors.", branch="main")
    scene.agent("audit", None, [30, 4], "claude", label="shop: audit", title="audit", branch="deps")
    scene.agent("lockfile", "audit", [20, 45], "claude")
    scene.agent("licences", "audit", [24], "claude")
    scene.agent("billing", None, [25, 30], "claude", label="billing", task="Limit the rate.", branch="rate-limits")
    scene.tell(ev.ThreadDescribed, "docs", "opencode", label="site", task="Translate the guide.", branch="korean")
    scene.tell(ev.TurnStarted, "docs")
    scene.agent("port", None, [40, 6, 5, 5, 6], label="shop", title="port to v2", branch="main")
    scene.agent("orders", "port", [21, 26, 28, 30, 31])
    scene.agent("auth", "port", [30, 62, 90, 94, 96])
    scene.agent("payments", "port", [26, 12, 6])
    scene.order("throttle audit 2")
    scene.now = NOON + 250
    scene.tell(ev.ToolStarted, "port", "wait", "wait for children", "wait")
    scene.tell(ev.ToolStarted, "orders", "1", "pytest tests/orders")
    scene.tell(ev.ThreadDescribed, "billing", task="Limit the login too.")
    for name in ("lockfile", "payments"):
        scene.tell(ev.FileWritten, name, f"{SHOP}/src/{name}.py")
    scene.tell(ev.CheckRan, "payments", "pytest tests/payments", 1)
    for name in ("lint", "lockfile", "licences", "audit", "payments"):
        scene.tell(ev.TurnEnded, name, "done", answer="Done.")
    scene.tell(ev.ProcessFound, "billing", ev.Process(4100, NOON))
    scene.tell(ev.ClientChanged, "billing", 4100)
    scene.tell(ev.TurnEnded, "billing", "done", answer="Both endpoints are limited. Add the header too?")
    scene.tell(ev.UserAwaited, "billing", scene.now)
    scene.wait(41)
    return scene


def in_waves():
    """A fan-out of 24 in its second wave, on a budget, beside a thread that loops."""
    scene = Scene()
    scene.rule(DEFAULT_BUDGET)
    scene.agent("audit", None, [30, 4], "claude", provider="anthropic")
    scene.agent("lockfile", "audit", [20, 45, 70, 90], "claude")
    scene.agent("migrate", None, [40, 6], provider="openai")
    for order in ("waves migrate 4", "budget migrate --tokens 3M", "throttle provider:openai 12"):
        scene.order(order)
    scene.order("throttle provider:openai auto")
    tickets = [scene.spawn("migrate", f"route-{number:02}") for number in range(1, 25)]
    for number, ticket in enumerate(tickets[:8]):
        scene.now = NOON + 100 + number
        assert scene.granted(ticket)
        name = f"child{number}"
        scene.agent(
            name, "migrate", [70, 20, 25, 22, 24][: 3 if number < 4 else 5], label=ticket.call, provider="openai"
        )
        scene.tell(ev.ToolEnded, "migrate", ticket.call)
        for ended in range(4 * (number == 3)):
            scene.tell(ev.TurnEnded, f"child{ended}", "done", answer="Ported.")
    scene.now = NOON + 280
    scene.tell(ev.FileWritten, "child4", f"{SHOP}/src/routes/05.py")
    scene.tell(ev.CheckRan, "child4", "pytest tests/routes", 1)
    scene.tell(ev.TurnEnded, "child4", "done", answer="Ported, and all tests pass.")
    scene.tell(ev.ToolStarted, "audit", "wait", "wait for children", "wait")
    for number in range(14):
        scene.tell(ev.TokensSpent, "lockfile", ev.Tokens(7000), cost=0.02)
        scene.tell(ev.ToolStarted, "lockfile", str(number), "npm ls", fingerprint=1, tool_class="shared")
        scene.tell(ev.ToolEnded, "lockfile", str(number))
    scene.ask("child7")
    scene.tell(ev.RequestRetried, "child7", "429 Too Many Requests", "rate_limit")
    scene.tell(ev.PlanUsed, "migrate", (ev.Window(300, 62, NOON + 7500),))
    scene.tell(ev.ToolStarted, "child5", "1", "pytest tests/routes", tool_class="shared")
    for cpu, memory in ((190, 412 << 20), (97, 380 << 20)):
        scene.tell(ev.CommandsSampled, "child5", ev.Load(cpu, memory, 31, 3), ("4242 pytest tests/routes",))
    scene.tell(ev.ProcessFound, "migrate", ev.Process(4100, NOON))
    scene.tell(ev.HostSampled, "migrate", ev.Load(104, 610 << 20, 88, 5))
    scene.wait(9)
    return scene


def night():
    """Nine children in three waves, with a pause, a rate limit, a failure and an overwrite on the way."""
    scene = Scene()
    scene.agent("migrate", None, [], provider="openai")
    scene.order("waves migrate 3")
    scene.tell(ev.TokensSpent, "migrate", ev.Tokens(30_000), "gpt-5.5", cost=0.15)
    scene.wait(10)
    tickets = [scene.spawn("migrate", f"route-{number}") for number in range(1, 10)]
    for wave in range(3):
        names = [f"child{number}" for number in range(3 * wave, 3 * wave + 3)]
        for name, ticket in zip(names, tickets[3 * wave :], strict=False):
            assert scene.granted(ticket)
            scene.agent(name, "migrate", [], label=ticket.call, spawn_call=ticket.call, task="Port this route to v2.")
            scene.tell(ev.ToolEnded, "migrate", ticket.call)
        scene.tell(ev.ToolStarted, "migrate", f"wait{wave}", "wait for children", "wait")
        for step in range(9):
            scene.wait(8)
            for length, name in zip((4, 6, 8), names, strict=True):
                if step <= length:
                    spend = ev.Tokens(70_000 if step == 0 else 9_000 * (1 + step % 3))
                    scene.tell(ev.TokensSpent, name, spend, "gpt-5.5", cost=spend.total / 400_000)
                if step == length:
                    failed = name == "child7"
                    scene.tell(ev.TurnEnded, name, "failed" if failed else "done", "500" * failed, answer="Ported.")
            _mishap(scene, wave, step)
    scene.wait(6)
    scene.tell(ev.TurnEnded, "migrate", "done", answer="All nine are ported.")
    return scene


def _mishap(scene, wave, step):
    match wave, step:
        case 0, 1 | 3:
            scene.tell(ev.FileWritten, f"child{step // 2}", f"{SHOP}/src/routes.py", whole=True)
        case 1, 2:
            scene.order("pause child4")
            scene.ask("child4")
            scene.wait(40)
            scene.order("resume child4")
        case 2, 1:
            scene.tell(ev.RequestRetried, "child8", "429 Too Many Requests", "rate_limit")
            scene.wait(20)
            scene.tell(ev.RequestEnded, "child8")
