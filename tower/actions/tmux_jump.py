"""This module takes the operator to the tmux pane of a thread's agent, or says how to get there."""

from collections.abc import Mapping

from tower.core.errors import TowerError
from tower.core.text import line, listing
from tower.link import messages as msg
from tower.system import tmux


def visit(request: msg.Visit, environ: Mapping[str, str]) -> msg.Visited:
    """Switches to the pane if it is on tower's own tmux server. Otherwise the reply gives the command to reach it."""
    panes = _likely_panes(request, environ)
    if not panes:
        raise TowerError(f"its process, {request.pid}, is in no tmux pane")
    pane = panes[0]
    where = f"tmux pane {line(pane.place)}"
    others = [line(other.place) for other in panes[1:]]
    if others:
        where += f", or else {listing(others)}"
    if request.host:
        return msg.Visited(f"it is in {where}: ssh -t {request.host} {pane.attach_command}")
    if pane.server != tmux.own_server(environ):
        return msg.Visited(f"it is in {where}: {pane.attach_command}")
    tmux.go_to(pane, environ)
    return msg.Visited(f"it is in {where}", is_covered=tmux.is_in_popup(environ))


def _likely_panes(request: msg.Visit, environ: Mapping[str, str]) -> list[tmux.TmuxPane]:
    """A client puts its session's title on its pane, which is better evidence than the time at which it started."""
    panes = tmux.panes_of(request.pid, request.folder, environ)
    titled = [pane for pane in panes if request.title and request.title in pane.title]
    if len(titled) == 1:
        return titled
    of_client = tmux.panes_of(request.client, request.folder, environ) if request.client else []
    return of_client or panes
