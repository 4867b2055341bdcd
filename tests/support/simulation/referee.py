"""Checks each grant against what the simulated agents are really doing, which the gate cannot see."""

from collections import Counter, defaultdict

from tower.core.orders.types import Budget, Guard, Kill, Pause, Rate, Serialize, Throttle, ToolLimit, Waves


class Referee:
    """A Referee is the truth of a simulation. It works out what the operator asked for without the gate's help.

    Its times are those that have really passed, whatever the wall clock says.
    """

    def __init__(self):
        self.violations = []
        self.orders = []
        self.counts_from = {}
        """Each order's rates and waves are judged from this time on."""
        self.parents = {}
        self.lineages = {}
        self.providers = {}
        self.launched_at = {}
        self.ended = set()
        self.killed = set()

        self.in_request = set()
        self.peak = 0
        self.lock_holders = {}
        self.sent = []
        self.first_steps = []
        self.running = {}
        self.approved = set()
        self.let_in = set()
        self.announced = set()
        self.spent = Counter()
        self.writing = set()
        self.unseen = defaultdict(set)

    def add_thread(self, name, parent, provider, now):
        self.parents[name] = parent
        self.lineages[name] = {name} | self.lineages.get(parent, set())
        self.providers[name] = provider
        self.launched_at[name] = now

    def set_orders(self, orders, now):
        self.orders = orders
        self.counts_from = {order: self.counts_from.get(order, now) for order in orders}
        self.note_kills()

    def note_kills(self):
        """A thread that is resumed after a kill does not get its place in a wave back."""
        if any(isinstance(order, Kill) for order in self.orders):
            self.killed.update(name for name in self.first_steps if self.orders_on(name, Kill))

    def covers(self, order, thread):
        if isinstance(order, Kill):
            return not self.lineages[thread].isdisjoint(order.victims)
        if order.scope.kind == "thread":
            return order.scope.name in self.lineages[thread]
        return order.scope.kind == "all" or order.scope.name == self.providers[thread]

    def orders_on(self, thread, kind):
        return [order for order in self.orders if isinstance(order, kind) and self.covers(order, thread)]

    def step_aside(self, thread):
        self.lock_holders = {order: holder for order, holder in self.lock_holders.items() if holder != thread}

    def end(self, thread):
        self.in_request.discard(thread)
        self.running.pop(thread, None)
        self.step_aside(thread)
        self.ended.add(thread)

    def check_step(self, ticket, now, limit_of):
        """An agent takes the step of this ticket. `limit_of` gives the current limit of `throttle auto`."""
        thread = ticket.thread
        if self.orders_on(thread, Pause | Kill):
            self.violations.append(f"{thread} was let go though stopped")
        if ticket.step == "model":
            self.check_concurrency(thread, limit_of)
            self.check_rates(thread, now)
            self.check_waves(thread)
        if ticket.step in ("model", "tool"):
            self.check_turns(thread)
        self.check_tools(ticket)
        self.check_guard(ticket)
        self.check_budgets(ticket)

    def check_concurrency(self, thread, limit_of):
        self.in_request.add(thread)
        self.peak = max(self.peak, len(self.in_request))
        for order in self.orders_on(thread, Throttle | Serialize):
            limit = limit_of(order) if order.is_adaptive else order.fixed_limit or 1
            if sum(self.covers(order, other) for other in self.in_request) > limit:
                self.violations.append(f"exceeded {order}")

    def check_turns(self, thread):
        for order in self.orders_on(thread, Serialize):
            if self.lock_holders.get(order, thread) != thread:
                self.violations.append(f"{thread} cut in on {self.lock_holders[order]}")
            self.lock_holders[order] = thread

    def check_rates(self, thread, now):
        self.sent.append((now, thread))
        for order in self.orders_on(thread, Rate):
            since = max(now - 60, self.counts_from[order])
            if sum(at > since and self.covers(order, name) for at, name in self.sent) > order.limit:
                self.violations.append(f"exceeded {order}")

    def check_waves(self, child):
        """All but the last few siblings that began before a child must have ended."""
        parent = self.parents[child]
        if child in self.first_steps or not parent:
            return
        self.first_steps.append(child)
        for order in self.orders_on(parent, Waves):
            siblings = [name for name in self.first_steps if self.parents[name] == parent]
            siblings = [name for name in siblings if self.launched_at[name] > self.counts_from[order]]
            earlier = [name for name in siblings[: -order.limit] if name not in self.killed]
            if child in siblings and not self.ended.issuperset(earlier):
                self.violations.append(f"exceeded {order}")

    def check_tools(self, ticket):
        if not ticket.tool_class:
            return
        self.running[ticket.thread] = ticket.tool_class
        alike = [name for name, tool_class in self.running.items() if tool_class == ticket.tool_class]
        for order in self.orders_on(ticket.thread, ToolLimit):
            if order.tool_class != ticket.tool_class:
                continue
            if order.limit and sum(self.covers(order, name) for name in alike) > order.limit:
                self.violations.append(f"exceeded {order}")
            if order.confirm and ticket not in self.approved:
                self.violations.append(f"unapproved under {order}")

    def check_guard(self, ticket):
        """Lost writes are judged among siblings, between whom nothing is a hand-off."""
        thread = ticket.thread
        for _, touch in ticket.files:
            if touch != "read" and self.orders_on(thread, Guard):
                if any(name != thread and name in self.running for name in self.writing):
                    self.violations.append(f"{thread} wrote during another's write")
                if touch == "replace" and self.unseen[thread]:
                    self.violations.append(f"{thread} overwrote {self.unseen[thread]}")
            self.writing.discard(thread)
            if touch != "edit":
                self.unseen[thread].clear()
            if touch != "read":
                self.writing.add(thread)
                for name, parent in self.parents.items():
                    if parent and parent == self.parents[thread] and name != thread:
                        self.unseen[name].add(thread)

    def check_budgets(self, ticket):
        thread = ticket.thread
        is_first_request = ticket.step == "model" and thread not in self.let_in and thread not in self.announced
        is_new_child = ticket.step == "spawn" or is_first_request
        if is_new_child:
            self.let_in.add(thread)
        caller = self.parents[thread] if ticket.step == "spawn" else thread
        for order in self.orders_on(caller, Budget):
            (root,) = (name for name in self.lineages[caller] if self.parents[name] is None)
            top = order.scope.name if order.scope.kind == "thread" else root
            members = [name for name in self.parents if top in self.lineages[name] and self.covers(order, name)]
            used = {"tokens": sum(self.spent[name] for name in members) + 1}
            if is_new_child and order.scope.kind != "provider" and thread != top:
                used["spawns"] = len(self.let_in.intersection(members) - {top})
                used["depth"] = len(self.lineages[thread]) - len(self.lineages[top])
            caps = dict(order.caps)
            if any(value > caps.get(measure, value) for measure, value in used.items()):
                self.violations.append(f"exceeded {order}")
