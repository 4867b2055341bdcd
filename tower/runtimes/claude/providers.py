"""This module tells which provider a Claude Code session calls.

A hook's environment names the endpoint. A transcript does not, but its replies carry marks of who served them.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from tower.runtimes.common.settings import is_true

DEFAULT = "anthropic"

_BY_SWITCH = {
    "CLAUDE_CODE_USE_BEDROCK": "bedrock",
    "CLAUDE_CODE_USE_MANTLE": "bedrock",
    "CLAUDE_CODE_USE_VERTEX": "vertex",
    "CLAUDE_CODE_USE_FOUNDRY": "foundry",
}
_BY_DOMAIN = {
    "anthropic.com": DEFAULT,
    "z.ai": "zai",
    "bigmodel.cn": "zhipuai",
    "deepseek.com": "deepseek",
    "moonshot.ai": "moonshotai",
    "moonshot.cn": "moonshotai",
    "kimi.com": "moonshotai",
    "minimax.io": "minimax",
    "minimaxi.com": "minimax",
    "aliyuncs.com": "alibaba",
    "openrouter.ai": "openrouter",
    "fireworks.ai": "fireworks",
    "opencode.ai": "opencode",
    "ai-gateway.vercel.sh": "vercel",
    "services.ai.azure.com": "foundry",
}
_BY_ROUTE = {"firstParty": DEFAULT, "bedrock": "bedrock", "mantle": "bedrock", "vertex": "vertex", "foundry": "foundry"}
_BY_REPLY_ID = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex", "gen-": "openrouter"}
_REPLY_ID_MARKS = tuple(_BY_REPLY_ID)
_BY_MODEL = {
    r"arn:aws|([a-z-]+\.)?anthropic\.": "bedrock",
    r"claude.*@": "vertex",
    r"glm-": "zai",
    r"deepseek-": "deepseek",
    r"kimi-": "moonshotai",
    r"minimax-": "minimax",
}


def of_environment(variable: Callable[[str], str | None]) -> str | None:
    """Returns None for an endpoint that tower does not know, such as a gateway, since it may lead to any provider."""
    for switch, provider in _BY_SWITCH.items():
        if is_true(variable(switch)):
            return provider
    endpoint = (variable("ANTHROPIC_BASE_URL") or "").strip()
    if not endpoint:
        # An environment that cannot be read looks empty, and lacks the mark that Claude Code gives its hooks.
        return DEFAULT if variable("CLAUDECODE") else None
    with suppress(ValueError):
        host = f".{urlsplit(endpoint).hostname}"
        return next((provider for domain, provider in _BY_DOMAIN.items() if host.endswith(f".{domain}")), None)
    return None


def of_route(route: object) -> str | None:
    """Reads the kind of endpoint, which newer versions log."""
    return _BY_ROUTE.get(str(route))


def of_reply(id: str | None, model: str | None) -> str | None:
    if id and id.startswith(_REPLY_ID_MARKS):
        return next(provider for mark, provider in _BY_REPLY_ID.items() if id.startswith(mark))
    return of_model(model)


@lru_cache(maxsize=64)
def of_model(model: str | None) -> str | None:
    """Returns the provider that spells a model in this way, or None if the name is Anthropic's or says nothing."""
    name = (model or "").lower()
    return next((provider for pattern, provider in _BY_MODEL.items() if re.match(pattern, name)), None)
