"""Adds to a simulation what goes wrong on real machines."""

from collections import Counter

from msgspec.structs import replace

from tests.support.simulation.agents import PROVIDERS, Simulation
from tower.core import events as ev
from tower.core.gate.leases import NO_TURN_TIMEOUT_S
from tower.core.gate.spawns import SPAWN_TIMEOUT_S
from tower.core.thread import is_in_turn
from tower.host import changes

FAULTS = ("death", "abort", "blocked prompt", "lost answer", "log stall", "clock step", "restart")
GRACE_S = max(NO_TURN_TIMEOUT_S, SPAWN_TIMEOUT_S) + 1
"""A slot may outlive its owner for this long, where nothing but time can show that the owner is gone."""
IN_LOGS = (ev.ThreadDescribed, ev.TurnStarted, ev.TurnEnded, ev.TokensSpent, ev.RequestEnded, ev.ProcessLost)


class FaultySimulation(Simulation):
    """A FaultySimulation also checks that no slot is held without a live owner, and that the dead get no grant."""

    def __init__(self, seed, faults=FAULTS, **options):
        super().__init__(seed, **options)
        self.faults = faults
        self.happened = Counter()
        self.on_disk = []
        """A restarted daemon can learn only these events."""
        self.logged_calls = {}
        self.known_dead = set()
        self.abandoned_tickets = set()
        self.has_unseen_ends = False
        self.stalled_turns = 0

    def tell(self, kind, thread, *fields, at=None, **named):
        if kind is ev.ProcessLost:
            # A probe has the time at which it looked, not that of the death.
            at = None
            self.known_dead.add(thread)
        if kind in IN_LOGS:
            self.on_disk.append(kind(thread, self.now + 0.01 if at is None else at, *fields, **named))
        super().tell(kind, thread, *fields, at=at, **named)

    def end_reply(self, name, call, tool_class):
        super().end_reply(name, call, tool_class)
        self.logged_calls[name] = ev.ToolStarted(name, self.now, call, call, tool_class=tool_class)

    def end_call(self, name, call):
        del self.logged_calls[name]
        super().end_call(name, call)

    def take(self, effects):
        super().take(effects)
        for name in self.known_dead.intersection(self.slot_holders()):
            self.violations.append(f"{name} holds a slot though its process is known to be gone")

    def take_step(self, ticket):
        if ticket.thread in self.known_dead:
            self.violations.append(f"{ticket.thread} was granted a step though dead")
        if ticket in self.abandoned_tickets:
            self.has_unseen_ends = True
        else:
            super().take_step(ticket)

    def slot_holders(self):
        leases = self.gate.leases
        return {*leases.by_thread, *(name for holders in leases.locks.values() for name in holders)}

    def take_a_turn(self):
        if self.agents and self.random.random() < 0.03:
            fault = self.random.choice(self.faults)
            self.happened[fault] += 1
            getattr(self, fault.replace(" ", "_"))()
            return True
        return super().take_a_turn()

    def read_late_line(self):
        is_anyone_ready = any(can_go() for _, can_go in self.agents.values())
        if self.stalled_turns and is_anyone_ready:
            self.stalled_turns -= 1
        else:
            super().read_late_line()

    def unblock(self):
        """Time passes only when some end can be shown by nothing else."""
        # A late line can make a dead thread look alive, until the next probe of its process.
        revived = [thread.id for thread in self.tree.select(is_in_turn) if thread.id in self.known_dead]
        if revived:
            self.tell(ev.ProcessLost, revived[0])
            return True
        if not self.has_unseen_ends:
            return super().unblock()
        self.has_unseen_ends = False
        self.referee.lock_holders.clear()
        holders = self.slot_holders()
        granted = {ticket for ticket in self.answers if self.granted(ticket)}
        self.wait(GRACE_S)
        holders -= {ticket.thread for ticket in self.answers.keys() - granted}
        for name in holders & self.slot_holders():
            if name.removeprefix("call ") in self.referee.ended:
                self.violations.append(f"{name} holds a slot {GRACE_S} s after its end")
        return True

    def is_running(self):
        return super().is_running() or self.has_unseen_ends

    def run(self):
        super().run()
        # The hooks that outlived their agents end in the long run.
        while waiting := [ticket for ticket in self.abandoned_tickets if self.gate.queue.get(ticket)]:
            self.apply(changes.HookGone(min(waiting, key=lambda ticket: ticket.thread)))
        self.wait(GRACE_S)
        return self

    def answer(self, question):
        if self.tickets.get(question.thread) in self.abandoned_tickets and question.ref.startswith("call"):
            self.apply(changes.Answered(question.ref))
        else:
            super().answer(question)

    # The faults

    def stop_agents(self, names):
        """Their hooks are not always ended with them."""
        tickets = []
        for name in names:
            self.agents.pop(name, None)
            self.referee.end(name)
            if name in self.tickets:
                tickets.append(self.tickets[name])
            # The log of a child that never appears cannot count against a budget.
            if name not in self.tree.threads:
                self.referee.let_in.discard(f"call {name}")
        self.abandoned_tickets.update(tickets)
        self.has_unseen_ends = True
        for ticket in tickets:
            if ticket not in self.answers and self.random.random() < 0.5:
                self.apply(changes.HookGone(ticket))

    def started_agents(self):
        return [name for name in self.agents if name in self.tree.threads]

    def death(self):
        """A whole process dies, perhaps with threads held. The daemon notices a little later."""
        if agents := self.started_agents():
            root = self.tree.root(self.tree.threads[self.random.choice(agents)]).id
            names = [name for name in self.agents if root in self.referee.lineages[name]]
            self.stop_agents(names)
            for name in names:
                self.log_late(ev.ProcessLost, name)

    def abort(self):
        """One turn is interrupted, and only the log says so. The spawns that it had asked for are given up."""
        if agents := self.started_agents():
            name = self.random.choice(agents)
            children = [child for child in self.agents if self.referee.parents[child] == name]
            self.stop_agents([name, *(child for child in children if child not in self.tree.threads)])
            self.log_late(ev.TurnEnded, name, "killed")

    def blocked_prompt(self):
        """A new session asks for the model, and then another tool's hook blocks its prompt."""
        name = next(self.names)
        provider = self.random.choice(PROVIDERS)
        self.referee.add_thread(name, None, provider, self.true_time)
        self.referee.end(name)
        self.tell(ev.ThreadDescribed, name, "sim", provider=provider)
        self.ask_for(name, name, "model", is_for_prompt=True)
        self.referee.end(name)
        self.abandoned_tickets.add(self.tickets[name])
        self.has_unseen_ends = True

    def lost_answer(self):
        """A hook ends just before its grant reaches it, and the agent stays idle with its turn open."""
        name = next(self.names)
        provider = self.random.choice(PROVIDERS)
        self.referee.add_thread(name, None, provider, self.true_time)
        self.start(name, provider=provider)
        ticket = self.ask_for(name, name, "model")
        self.referee.end(name)
        self.apply(changes.HookGone(ticket, was_granted=self.granted(ticket)))
        self.log_late(ev.TurnEnded, name, "failed")
        if self.gate.leases.is_busy(name):
            self.violations.append(f"{name} keeps a slot for a request that never went out")

    def log_stall(self):
        self.stalled_turns = 15

    def clock_step(self):
        by = self.random.choice([-1, 1]) * self.random.uniform(3000, 90_000)
        # The clock of a test starts near zero, and a real one is never negative.
        by = abs(by) if self.now + by < 1000 else by
        self.clock_error += by
        self.step_clock(by)

    def restart(self):
        """The daemon crashes. Its successor reads the logs, and the hooks that were held ask it again."""
        if self.clock_error:
            # Nothing tells a new daemon of a step that its predecessor saw.
            return
        while self.late_lines:
            super().read_late_line()
        held = {name: ticket for name, ticket in self.tickets.items() if self.gate.queue.get(ticket)}
        self.forget_what_no_log_shows()
        self.start_daemon()
        self.publish(self.given)
        alive = [name for name in self.agents if any(event.thread == name for event in self.on_disk)]
        calls = [self.logged_calls[name] for name in alive if name in self.logged_calls]
        processes = [ev.ProcessFound(name, self.now, ev.Process(1, 0)) for name in alive]
        self.apply(changes.Logged([*self.on_disk, *calls, *processes]))
        self.adopt()
        for name, ticket in held.items():
            if ticket not in self.abandoned_tickets:
                self.ask_again(name, ticket)

    def ask_again(self, name, ticket):
        self.now += 0.01
        events = [ev.HookCalled(ticket.thread, self.now)]
        if ticket.step == "spawn":
            events.insert(0, ev.SpawnRequested(ticket.thread, self.now, self.referee.parents[name], name, ""))
        self.tickets[name] = replace(ticket, at=self.now)
        self.apply(changes.Observed(events, self.tickets[name]))

    def forget_what_no_log_shows(self):
        """The manual lists what starts anew with the daemon. Every other limit must hold across a restart."""
        referee = self.referee
        referee.counts_from.clear()
        referee.lock_holders.clear()
        referee.writing.clear()
        referee.unseen.clear()
        referee.running = {name: kind for name, kind in referee.running.items() if name in self.logged_calls}
        referee.let_in = {name for name, tokens in referee.spent.items() if tokens}
        referee.announced = set(referee.parents)
