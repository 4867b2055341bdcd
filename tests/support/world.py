"""Drives a host's model on a clock that the test moves."""

from tower.core import events as ev
from tower.core.alerts.runaway import Thresholds
from tower.core.control import HookStatus
from tower.core.orders import parse
from tower.core.orders.resolve import resolve
from tower.core.orders.types import with_rules
from tower.core.tickets import Decision, Granted, Ticket
from tower.core.view.builder import ViewBuilder
from tower.core.view.snapshot import Surroundings
from tower.core.view.types import Overview
from tower.host import changes
from tower.host.model import HostModel

ATTACHED = HookStatus("sim", "Sim", attached=True, changed_at=0, listening_at=0, loads_live=True)


class World:
    """A World plays the daemon's part: it applies changes to a model, and keeps the decisions that come out."""

    def __init__(self, now=1000.0):
        self.now = now
        self.utc_offset = 0
        self.hooks = [ATTACHED]
        self.startups = {}
        self.answers = {}
        self.changes = []
        self.given = []
        self.rules = []
        self.start_daemon()

    def start_daemon(self):
        self.model = HostModel()
        self.tree = self.model.tree
        self.builder = ViewBuilder(self.model.status_cursor())

    @property
    def gate(self):
        """Only checks of the gate's own bookkeeping look at this. Nothing changes it but `apply`."""
        return self.model._gate

    def apply(self, change):
        self.take(self.model.apply(change, self.now))

    def take(self, effects):
        for effect in effects:
            if isinstance(effect, Decision):
                assert effect.ticket not in self.answers, "a ticket was answered twice"
                self.answers[effect.ticket] = effect

    # The agents

    def tell(self, kind, thread, *fields, at=None, **named):
        self.now += 0.01
        self.apply(changes.Observed([kind(thread, self.now if at is None else at, *fields, **named)]))

    def start(self, thread, parent=None, **about):
        self.tell(ev.ThreadDescribed, thread, parent=parent, **{"runtime": "sim", "label": thread} | about)
        self.tell(ev.TurnStarted, thread)
        self.tell(ev.HookCalled, thread)

    def family(self, parent, *children):
        if parent not in self.tree.threads:
            self.start(parent)
        for child in children:
            self.start(child, parent)

    def ask(self, thread, step="model", **options):
        self.tell(ev.HookCalled, thread)
        ticket = Ticket(thread, step, self.now, **options)
        self.apply(changes.Observed([], ticket))
        return ticket

    def spawn(self, parent, call, place=None, **options):
        """Asks as on a runtime whose children name their parent, unless `replaces_stand_in` is set."""
        self.tell(ev.ToolStarted, parent, call, f"spawn {call}", "wait", spawn=ev.Spawn(call, call, "", place))
        self.tell(ev.SpawnRequested, call, parent, call, "")
        return self.ask(call, "spawn", call=call, **{"replaces_stand_in": False} | options)

    def reply(self, thread):
        self.tell(ev.TokensSpent, thread, ev.Tokens(10, 0, 0, 1))
        self.tell(ev.RequestEnded, thread)

    def granted(self, ticket):
        return isinstance(self.answers.get(ticket), Granted)

    # The machine

    def wait(self, seconds):
        self.now += seconds
        self.apply(changes.Tick(self.utc_offset))

    def step_clock(self, by):
        self.now += by
        self.apply(changes.ClockStepped(by))

    def adopt(self):
        self.apply(changes.Adopted(list(self.tree.threads), lambda call: call.tool_class))

    # The operator

    def order(self, text):
        resolution = resolve(parse.parse(text) if isinstance(text, str) else text, self.snapshot())
        for ref in resolution.approvals:
            self.apply(changes.Answered(ref))
        self.changes.append(resolution.change)
        self.publish(resolution.change.onto(self.given))
        return resolution.words

    def undo(self):
        self.publish(self.changes.pop().reverse().onto(self.given))

    def publish(self, given):
        self.given = given
        self.apply(changes.OrdersSet(with_rules(given, self.rules), self.utc_offset))

    def rule(self, *orders):
        self.rules += orders
        self.publish(self.given)

    def approve(self, thread, agreed=True):
        self.apply(changes.Answered(self.snapshot().questions[thread].ref, agreed))

    def surroundings(self):
        return Surroundings(self.hooks, self.rules, self.startups)

    def snapshot(self):
        return self.model.snapshot(self.surroundings(), self.now)

    def state(self, thread):
        return self.snapshot().status(thread).state

    def view(self, since=0, base=None, **thresholds):
        return self.builder.view(self.snapshot(), since, base or Overview(), Thresholds(**thresholds))

    def alerts(self, kind, **thresholds):
        return [alert.message for alert in self.view(**thresholds).overview.alerts if alert.kind == kind]
