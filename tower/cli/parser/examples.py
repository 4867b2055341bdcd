"""This module holds the examples at the end of each --help."""

import typer

EXAMPLES = {
    "": ("demo", "attach", "throttle all 4", "--host box2", "--read-only"),
    "pause": ("pause all", "pause 4f2a91c0 --for 10m"),
    "resume": ("resume all",),
    "throttle": ("throttle all 4", "throttle provider:zai auto", "throttle provider:zai 3 --hours 13:00-18:00"),
    "rate": ("rate model:glm-5 60",),
    "serialize": ("serialize 4f2a91c0", "serialize 4f2a91c0 off"),
    "waves": ("waves all 8 --gap 10s", "waves 4f2a91c0 3 --confirm"),
    "budget": ("budget all --tokens 5M --spawns 50", "budget 4f2a91c0 --usd 20", "budget all --usd 50 --per day"),
    "quota": ("quota provider:openai 90",),
    "tools": ("tools all shared 1", "tools all external ask"),
    "guard": ("guard all protect",),
    "kill": ("kill 4f2a91c0", "kill 4f2a91c0 --reason 'Start it again on the v2 schema.'"),
    "model": ("model 4f2a91c0 haiku", "model provider:zai glm-5-turbo", "model 4f2a91c0 off"),
    "tell": ("tell 4f2a91c0 'Keep password login.'", "tell all 'Do not push yet.'"),
    "ls": ("ls --all --json", "ls --at 2026-03-01T14:30"),
    "status": ("status",),
    "metrics": ("metrics > tower.prom.new && mv tower.prom.new tower.prom",),
    "events": ("events --json",),
    "log": ("log 4f2a91c0", "log 4f2a91c0 --follow --json"),
    "config": ("config --init",),
    "replay": ("replay", "replay night.tower"),
    "search": ("search login timeout", "search src/auth/login.py --json"),
    "spend": ("spend --since 7d", "spend --by project --since 2026-03-01 --until 2026-03-31"),
    "export": ("export 4f2a91c0 -o night.tower",),
    "report": ("report 4f2a91c0 --markdown",),
    "clean": ("clean --older-than 30d",),
    "restore": ("restore 4f2a91c0",),
    "attach": ("attach", "attach codex claude --yes"),
    "process": ("process freeze 4f2a91c0",),
    "answer": ("answer 4f2a91c0 once", "answer 4f2a91c0 reject --reason 'Use the test database.'"),
    "wait": ("wait 4f2a91c0 --timeout 10m", "wait all --json"),
    "dismiss": ("dismiss all",),
    "review": ("review 4f2a91c0",),
    "revert": ("revert 4f2a91c0",),
    "recover": ("recover src/models.py",),
    "run": ("run plan.toml --dry-run",),
    "add": ("host add dev@box2",),
}


def add_to(top: typer.Typer, *others: typer.Typer) -> None:
    """Gives the top-level help, and each command of these apps, its examples."""
    top.info.epilog = _epilog("")
    for app in (top, *others):
        for command in app.registered_commands:
            if command.callback and command.callback.__name__ in EXAMPLES:
                command.epilog = _epilog(command.callback.__name__)


def _epilog(name: str) -> str:
    # The backspace keeps the lines from being filled into a paragraph.
    return "\n".join(["\b", "Examples:", *(f"  tower {words}" for words in EXAMPLES[name])])
