"""Each class here sets up and starts one real agent CLI, and speaks its provider's protocol for the scripted model."""

from tests.live.agents.claude import Claude
from tests.live.agents.codex import Codex, CodexAlone, CodexInServer, CodexV1
from tests.live.agents.copilot import Copilot
from tests.live.agents.dsh import Dsh
from tests.live.agents.opencode import OhMyOpenAgent, OpenCode, OpenCode2

__all__ = [
    "Claude",
    "Codex",
    "CodexAlone",
    "CodexInServer",
    "CodexV1",
    "Copilot",
    "Dsh",
    "OhMyOpenAgent",
    "OpenCode",
    "OpenCode2",
]
