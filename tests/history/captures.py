"""These captures cover each runtime and format, with the forks and resumes whose copies must not count twice."""

import pytest

from tests.support.paths import CAPTURE_FOLDER

_NAMES = (
    "claude-resume-compaction",
    "codex-fork_resume_compact",
    "copilot-nested-resume-fork",
    "dsh-fork",
    "opencode-nested",
    "opencode2-swarm",
)
each_format = pytest.mark.parametrize("capture", [CAPTURE_FOLDER / name for name in _NAMES], ids=_NAMES)
