"""Every kind of lease ends with its reason: its thread, its turn, its process, or a request that never goes out."""

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core.gate.leases import NO_TURN_TIMEOUT_S, SILENCE_TIMEOUT_S
from tower.core.tickets import Dismissed
from tower.host.changes import HookGone

FILE = (("/shop/cart.py", "edit"),)
LEASES = {
    "model slot": ("throttle all 1", "model", {}),
    "serial lock": ("serialize all", "tool", {"call": "1"}),
    "tool slot": ("tools all shared 1", "tool", {"call": "1", "tool_class": "shared"}),
    "file": ("guard all protect", "tool", {"call": "1", "files": FILE}),
}


class Contest(World):
    """A Contest is a World in which threads of different swarms want the same kind of lease."""

    def __init__(self, lease):
        super().__init__(now=1_000_000.0)
        order, self.step, self.options = LEASES[lease]
        for pid, name in enumerate(("holder", "rival", "third"), 10):
            self.start(name)
            self.tell(ev.ProcessFound, name, ev.Process(pid, 1.0))
        self.order(order)

    def want(self, name):
        return self.ask(name, self.step, **self.options)

    def finish(self, name, at=None):
        self.tell(ev.TurnEnded, name, "done", at=at)


@pytest.fixture(params=LEASES)
def contest(request):
    return Contest(request.param)


@pytest.mark.parametrize(
    "end",
    [
        lambda world, _: world.tell(ev.ProcessLost, "holder"),
        lambda world, _: (world.tell(ev.ProcessLost, "holder", at=world.now - 1), world.wait(NO_TURN_TIMEOUT_S + 1)),
        lambda world, _: world.tell(ev.ProcessFound, "holder", ev.Process(99, world.now + 0.005)),
        lambda world, _: world.tell(ev.TurnEnded, "holder", "killed"),
        lambda world, ticket: world.apply(HookGone(ticket, was_granted=True)),
        lambda world, _: (world.tell(ev.EndReported, "holder", "", "failed"), world.wait(NO_TURN_TIMEOUT_S + 1)),
    ],
    ids=["death", "death seen late", "resumed in a new process", "abort", "answer not delivered", "end reported"],
)
def test_a_lease_ends_with_its_reason(contest, end):
    held, waiting = contest.want("holder"), contest.want("rival")
    assert (contest.granted(held), contest.granted(waiting)) == (True, False)
    end(contest, held)
    assert contest.granted(waiting)


@pytest.mark.parametrize("is_loss_seen", [False, True])
def test_a_resumed_session_keeps_a_lease_that_it_took_before_its_new_process_was_seen(contest, is_loss_seen):
    resumed_at = contest.now
    contest.want("holder")
    waiting = contest.want("rival")
    if is_loss_seen:
        contest.tell(ev.ProcessLost, "holder", at=resumed_at)
    contest.tell(ev.ProcessFound, "holder", ev.Process(99, resumed_at))
    contest.wait(NO_TURN_TIMEOUT_S + 1)
    assert not contest.granted(waiting)


@pytest.mark.parametrize("turn", ["first", "second"])
def test_a_thread_whose_log_cannot_be_read_keeps_its_lease(contest, turn):
    contest.tell(ev.ThreadDescribed, "unlogged", "sim")
    if turn == "second":
        contest.tell(ev.EndReported, "unlogged", "", "done")
    contest.want("unlogged")
    waiting = contest.want("rival")
    contest.wait(NO_TURN_TIMEOUT_S + 1)
    assert not contest.granted(waiting)


def test_a_turn_that_starts_after_a_step_back_is_running_and_controllable():
    world = World(now=1_000_000.0)
    world.start("t")
    for _ in range(2):
        world.reply("t")
    world.tell(ev.EndReported, "t", "", "done")
    world.step_clock(-3600)
    world.tell(ev.TurnStarted, "t")
    world.ask("t")
    assert (world.state("t"), world.view().rows["t"].control) == ("running", "hooked")


def test_a_hook_that_outlives_its_agent_is_let_go_without_the_lease(contest):
    contest.want("holder")
    orphan, waiting = contest.want("rival"), contest.want("third")
    contest.tell(ev.ProcessLost, "rival")
    assert contest.state("rival") == "lost"
    contest.finish("holder")
    assert (contest.answers[orphan], contest.granted(waiting)) == (Dismissed(orphan), True)


def test_a_hook_that_outlives_its_turn_keeps_the_lease_only_for_seconds(contest):
    contest.want("holder")
    contest.want("rival")
    waiting = contest.want("third")
    contest.finish("rival")
    contest.finish("holder")
    contest.wait(NO_TURN_TIMEOUT_S + 1)
    assert contest.granted(waiting)


def test_a_paused_thread_that_is_taken_for_dead_stays_held():
    world = World()
    world.start("t")
    world.order("pause t")
    ticket = world.ask("t")
    world.tell(ev.ProcessLost, "t")
    assert ticket not in world.answers


@pytest.mark.parametrize("by", [-3600, 3600, 30 * 86_400])
@pytest.mark.parametrize("is_logged_before_the_step", [False, True])
def test_a_step_of_the_clock_neither_ends_a_lease_nor_hides_its_end(contest, by, is_logged_before_the_step):
    contest.want("holder")
    waiting = contest.want("rival")
    logged_at = contest.now + 0.001 if is_logged_before_the_step else None
    contest.step_clock(by)
    contest.wait(1)
    assert waiting not in contest.answers
    contest.finish("holder", at=logged_at)
    assert contest.granted(waiting)


def test_a_step_back_does_not_let_an_old_line_end_a_new_request():
    world = Contest("model slot")
    world.want("holder")
    logged_at = world.now + 0.001
    world.step_clock(-3600)
    world.want("holder")
    waiting = world.want("rival")
    world.tell(ev.RequestEnded, "holder", at=logged_at)
    assert not world.granted(waiting)


@pytest.mark.parametrize("by", [-86_400, 86_400])
def test_deadlines_rates_and_silence_count_the_time_that_really_passes(by):
    world = World(now=1_000_000.0)
    for name in ("paused", "a", "b", "silent"):
        world.start(name)
    world.start("next", "silent")
    world.start("second", "a")
    for order in ("pause paused", "rate a 1", "throttle silent 1"):
        world.order(order)
    world.ask("a")
    world.ask("silent")
    tickets = [world.ask("second"), world.ask("paused", deadline=world.now + 570), world.ask("next")]
    world.step_clock(by)
    seen = []
    for seconds in (1, 61, 570, SILENCE_TIMEOUT_S):
        world.wait(seconds)
        seen.append(sum(map(world.granted, tickets)))
    assert seen == [0, 1, 2, 3]


@pytest.mark.parametrize("is_first_prompt", [True, False])
def test_a_prompt_that_another_hook_blocks_frees_its_slot_within_seconds(is_first_prompt):
    world = Contest("model slot")
    if is_first_prompt:
        world.tell(ev.ThreadDescribed, "blocked", "sim")
    else:
        world.start("blocked")
        world.finish("blocked")
    assert world.granted(world.ask("blocked", is_for_prompt=True))
    waiting = world.want("rival")
    world.wait(NO_TURN_TIMEOUT_S - 1)
    assert not world.granted(waiting)
    world.wait(2)
    assert world.granted(waiting)


def test_a_prompt_that_was_only_delayed_counts_again_when_its_turn_starts():
    world = Contest("model slot")
    world.finish("holder")
    world.want("holder")
    world.wait(NO_TURN_TIMEOUT_S + 1)
    world.tell(ev.TurnStarted, "holder")
    assert not world.granted(world.want("rival"))


def test_a_call_that_was_running_before_a_restart_keeps_its_slot_but_never_blocks_its_own_hook():
    world = Contest("tool slot")
    world.tell(ev.ToolStarted, "holder", "id in the log", "make", tool_class="shared")
    world.adopt()
    waiting = world.want("rival")
    assert not world.granted(waiting)
    again = world.want("holder")
    assert world.granted(again) != world.granted(waiting)
