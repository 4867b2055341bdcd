"""The live screen's footer follows the selection, and lists what can be done to it now, the likeliest first."""

from collections.abc import Iterator

from tower import keymap as k
from tower.core.view.totals import Branch
from tower.ui.screens.key_guides import Labelled
from tower.ui.tree.widget import ThreadTree

_THROTTLE = Labelled("throttle", k.SLOWER, k.FASTER)
_LIMITS = Labelled("serial", k.SERIALIZE), Labelled("waves", k.WAVES), Labelled("budget", k.BUDGET)


def for_selection(tree: ThreadTree) -> list[Labelled]:
    selected = tree.selected
    if selected is None:
        return []
    if tree.marks:
        marked = f"{len(tree.marks)} marked"
        return [*_for_several(tree, marked), Labelled("mark", k.MARK), Labelled("unmark all", k.BACK)]
    if selected.kind == "all":
        entries = list(_for_several(tree, "all"))
        if any(root.row.is_your_turn for root in selected.branches):
            entries.insert(1, Labelled("dismiss all", k.DISMISS))
        return entries
    if selected.kind == "group":
        return [Labelled("unfold", k.UNFOLD) if selected.folded else Labelled("fold", k.FOLD)]
    return list(_for_thread(selected.branches[0], tree, is_folded=bool(selected.folded)))


def _for_several(tree: ThreadTree, which: str) -> Iterator[Labelled]:
    """The labels say how far the keys reach."""
    yield Labelled(f"{_pause_label(tree)} {which}", k.PAUSE)
    yield _THROTTLE
    yield Labelled(f"kill {which}", k.KILL)
    yield from _LIMITS


def for_talking(branch: Branch, tree: ThreadTree) -> Iterator[Labelled]:
    """Yields the ways to talk to a thread. Its own screen offers these too."""
    row = branch.row
    if row.state == "asking" or any(alert.answerable for alert in tree.overview.alerts if alert.thread == row.id):
        yield Labelled("answer", k.ANSWER)
    if _is_reachable(branch) and (row.is_open or branch.live):
        yield Labelled("reply" if row.is_open else "tell", k.TELL)


def _is_reachable(branch: Branch) -> bool:
    return branch.row.control != "watch" and branch.row.state != "stale"


def _for_thread(branch: Branch, tree: ThreadTree, is_folded: bool) -> Iterator[Labelled]:
    row = branch.row
    alerts = [alert for alert in tree.overview.alerts if alert.thread == row.id]
    is_reachable = _is_reachable(branch)
    takes_orders = branch.live and is_reachable

    if any(alert.kind == "budget" for alert in alerts):
        yield Labelled("raise the budget", k.BUDGET)
    yield from for_talking(branch, tree)
    if row.is_your_turn:
        yield Labelled("dismiss", k.DISMISS)
    yield Labelled("read", k.DETAIL)
    if row.files:
        yield Labelled("diff", k.REVIEW)
    if takes_orders or tree.selection_has_order("pause", "kill"):
        yield Labelled(_pause_label(tree), k.PAUSE)
    if takes_orders:
        yield _THROTTLE
        yield Labelled("kill", k.KILL)
    if row.state == "stale":
        yield Labelled("reconnect", k.RECONNECT)
    elif row.control == "watch" and (branch.live or row.is_open):
        yield Labelled("attach", k.ATTACH)
    if any(ancestor.row.pid for ancestor in branch.lineage()):
        yield Labelled("pane", k.PANE)
    if row.pid and branch.live and (row.frozen or not is_reachable):
        yield Labelled("thaw" if row.frozen else "freeze the process", k.PROCESS)
    if is_folded:
        yield Labelled("unfold", k.UNFOLD)
    if takes_orders and (branch.children or branch.parent is None):
        yield from _LIMITS
    if not (branch.live or row.is_open):
        yield Labelled("rewind", k.REWIND)


def _pause_label(tree: ThreadTree) -> str:
    return "resume" if tree.selection_has_order("pause", "kill") else "pause"
