"""The settings that an administrator installs for Codex can keep tower's hooks from running."""

import pytest

from tower.runtimes.codex import Codex, limits


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("requirements.toml", "allow_managed_hooks_only = true", "allow_managed_hooks_only in"),
        ("requirements.toml", "[features]\nhooks = false", "features.hooks = false in"),
        ("managed_config.toml", "[features]\nhooks = false", "features.hooks = false in"),
        ("requirements.toml", "allow_managed_hooks_only = false", None),
    ],
)
def test_a_system_file_is_named_as_the_cause(home, monkeypatch, name, text, cause):
    path = home.write(f"etc/{name}", text)
    monkeypatch.setattr(limits, "SYSTEM_FOLDER", path.parent)
    found = list(Codex(home.env).obstacles(home.project))
    assert [obstacle.startswith(f"{cause} {path}") for obstacle in found] == ([True] if cause else [])
