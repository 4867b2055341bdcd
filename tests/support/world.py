"""A tree and a gate on a clock that the test moves."""

from tower.core import events as ev
from tower.core.alerts.runaway import Thresholds
from tower.core.control import HookStatus
from tower.core.gate.gate import Gate
from tower.core.orders import parse, resolve
from tower.core.orders.types import with_rules
from tower.core.startup import Startups
from tower.core.tickets import Granted, Held, Ticket
from tower.core.tree import Tree
from tower.core.view.builder import ViewBuilder
from tower.core.view.status import StatusTracker
from tower.core.view.types import Overview

ATTACHED = HookStatus("sim", "Sim", attached=True, changed_at=0, listening_at=0, loads_live=True)


class World:
    def __init__(self, now=1000.0):
        self.now, self.tree, self.reaches = now, Tree(), [ATTACHED]
        self.gate = Gate(self.tree)
        self.answers = {}
        self.changes, self.given, self.rules = [], [], []
        self.startups = Startups(self.tree)
        self.tracker = StatusTracker(self.gate, self.startups)
        self.builder = ViewBuilder(self.tracker.changes)

    def take(self, decisions):
        for decision in decisions:
            if not isinstance(decision, Held):
                assert decision.ticket not in self.answers, "a ticket was answered twice"
                self.answers[decision.ticket] = decision

    def tell(self, kind, thread, *fields, at=None, **named):
        self.now += 0.01
        event = kind(thread, self.now if at is None else at, *fields, **named)
        self.apply(event)
        self.take(self.gate.observe([event], self.now))

    def apply(self, event):
        self.tree.apply(event)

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
        self.take(self.gate.ask(ticket))
        return ticket

    def reply(self, thread):
        self.tell(ev.TokensSpent, thread, ev.Tokens(10, 0, 0, 1))
        self.tell(ev.RequestEnded, thread)

    def granted(self, ticket):
        return isinstance(self.answers.get(ticket), Granted)

    def wait(self, seconds):
        self.now += seconds
        self.take(self.gate.tick(self.now))

    def snapshot(self):
        return self.tracker.snapshot(self.reaches, self.rules, self.now)

    def order(self, text):
        plan = resolve.plan(parse.parse(text) if isinstance(text, str) else text, self.snapshot())
        for ref in plan.releases:
            self.take(self.gate.answer(ref, True, self.now))
        self.changes.append(plan.change)
        self.publish(plan.change.onto(self.given))
        return plan.words

    def undo(self):
        self.publish(self.changes.pop().reverse().onto(self.given))

    def publish(self, given):
        self.given = given
        self.take(self.gate.set_orders(with_rules(given, self.rules), self.now))

    def rule(self, *orders):
        self.rules += orders
        self.publish(self.given)

    def approve(self, thread, agreed=True):
        self.take(self.gate.answer(self.snapshot().questions[thread].ref, agreed, self.now))

    def spawn(self, parent, call, place=None, **options):
        """Asks as on a runtime whose children name their parent, unless `embodies` is set."""
        self.tell(ev.ToolStarted, parent, call, f"spawn {call}", "wait", spawn=ev.Spawn(call, call, "", place))
        self.tell(ev.SpawnRequested, call, parent, call, "")
        return self.ask(call, "spawn", call=call, **{"embodies": False} | options)

    def state(self, thread):
        return self.snapshot().status(thread).state

    def view(self, since=0, base=None, **thresholds):
        return self.builder.view(self.snapshot(), since, base or Overview(), Thresholds(**thresholds))

    def alerts(self, kind, **thresholds):
        return [alert.message for alert in self.view(**thresholds).overview.alerts if alert.kind == kind]
