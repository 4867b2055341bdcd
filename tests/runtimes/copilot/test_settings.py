"""An attach switches Copilot's extensions on, unless the user has chosen, and a detach undoes only that."""

import asyncio
import json

import pytest

from tower.actions.attach import Attachments
from tower.core.errors import TowerError
from tower.paths import Paths
from tower.runtimes.copilot import Copilot


def change(home, attach):
    runtime = Copilot(home.env)
    attachments = Attachments(Paths(home.env), {runtime.name: runtime})
    (prepared,) = attachments.prepare([runtime.name], attach)
    asyncio.run(attachments.carry_out(prepared))
    return runtime


@pytest.mark.parametrize(
    ("text", "is_edited", "has_extension"),
    [
        ('{\r\n\t"theme": "dark",\r\n\t"enabledFeatureFlags": {}\r\n}\r\n', True, True),
        ('{"experimental": true}', False, True),
        ('{"enabledFeatureFlags": {"EXTENSIONS": false}}', False, False),
        ('{"extensions": {"mode": "disabled"}}', False, False),
        ('// Mine.\n{"theme": "dark"}', False, False),
    ],
)
def test_the_users_settings_come_back_and_doctor_knows_if_the_extension_loads(home, text, is_edited, has_extension):
    settings = home.write(".copilot/settings.json", "")
    settings.write_bytes(text.encode())

    runtime = change(home, attach=True)

    assert (runtime.is_attached(), settings.read_bytes() != text.encode()) == (True, is_edited)
    assert (list(runtime.obstacles(home.project)) == []) == has_extension
    change(home, attach=False)
    assert settings.read_bytes() == text.encode()


def test_a_hook_file_of_the_users_with_towers_name_is_left_alone(home):
    own = home.write(".copilot/hooks/tower.json", '{"hooks": {}}')
    with pytest.raises(TowerError, match="is not tower's"):
        change(home, attach=True)
    change(home, attach=False)
    assert own.read_text() == '{"hooks": {}}'


@pytest.mark.parametrize("launcher", [None, "exec /no/python", "kill -9 $$", "exit 1"])
def test_a_hook_exits_0_whatever_has_become_of_tower_since_a_failure_would_deny_the_call(home, launcher):
    runtime = change(home, attach=True)
    runtime.launcher.write_text(launcher) if launcher else runtime.launcher.unlink()
    (hook,) = json.loads((runtime.home / "hooks/tower.json").read_text())["hooks"]["preToolUse"]
    assert home.run("bash", "-c", hook["bash"], input="{}").stdout == ""
