"""The list of panes is read whatever their names hold."""

import os
import subprocess

from tower.system import tmux


def test_a_colon_in_a_sessions_name_or_in_the_sockets_path_is_no_separator(monkeypatch):
    # Only tmux 3.7 and later allow such a name, so this fills in the format as they would.
    values = {
        "pane_id": "%3",
        "pane_pid": str(os.getsid(0)),
        "session_name": "api:v2",
        "window_index": "1",
        "pane_index": "0",
        "socket_path": "/tmp/a:b/default",
        "pane_title": "a: title",
    }

    def list_panes(server, environ, *words):
        return subprocess.CompletedProcess(words, 0, words[-1].replace("#{", "{").format(**values) + "\n")

    monkeypatch.setattr(tmux, "_tmux", list_panes)
    (pane,) = tmux.panes_of(os.getpid(), "/", {})
    assert (pane.id, pane.place, pane.server) == ("%3", "api:v2:1.0", "/tmp/a:b/default")
