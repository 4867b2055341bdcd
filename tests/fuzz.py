"""Fuzzes what reads an agent's text: `uv run --with atheris python -m tests.fuzz logs|commands [LIBFUZZER FLAGS]`."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import msgspec

with atheris.instrument_imports(include=["tower"]):
    from tower.core.alerts.runaway import Thresholds
    from tower.core.tree import Tree
    from tower.core.view.builder import ViewBuilder
    from tower.core.view.snapshot import Surroundings
    from tower.core.view.types import Overview
    from tower.host.changes import Logged
    from tower.host.model import HostModel
    from tower.ingest.enrich import enrich
    from tower.ingest.log_set import LogSet
    from tower.ingest.prices import Prices
    from tower.runtimes import registry
    from tower.runtimes.base import BrokenRecord, UnknownRecord
    from tower.runtimes.common import checks, records, shell
    from tower.runtimes.common.classifier import Classifier
    from tower.runtimes.common.tool_call import ToolCall

PRICES, CLASSIFIER = Prices({}), Classifier({})
COMMANDS = (
    "cd src && sed -i 's/a/b/' x.py > /dev/null 2>&1; cat <<E | tee -a y\nz\nE",
    "timeout 5 uv run pytest -q | tail; bash -lc 'mv a b; cp -r c d/; rm -f \"e f\"'",
    "old=$(cat f); (cd ..; git -C x push) || eval npm run build & xargs rm < list",
)


def _sources():
    """A log of each kind of file in the captures, with some of its lines."""
    found = {}
    for home in sorted(Path(__file__).with_name("captures").glob("*/home")):
        for follower in LogSet.listed(registry.load({"HOME": str(home)}).values()).followers():
            if follower.runtime.is_log(follower.log.path):
                lines = [text for text in records.lines(follower.log.path) if len(text) < 2500]
                found.setdefault(follower.runtime.name, (follower, []))[1].extend(lines)
    return list(found.values())


def _unforeseen(failure):
    if not isinstance(failure, BrokenRecord | UnknownRecord):
        raise failure


def logs(data):
    follower, _ = SOURCES[data[0] % len(SOURCES)] if data else SOURCES[0]
    runtime, log = follower.runtime, follower.log
    runtime.forget(follower.thread)
    readings = [records.read_each(runtime.reader(log, runtime.ledger).read, data[1:].splitlines(), _unforeseen)]
    if runtime.skims:
        (skimmer := runtime.skimmer(log, _unforeseen)).skim(data[1:])
        readings.append(skimmer.flush())
    for events in readings:
        model = HostModel()
        model.apply(Logged(enrich([log.about, *events], PRICES)), 0)
        snapshot = model.snapshot(Surroundings(), 2e9)
        msgspec.json.encode(ViewBuilder(model.status_cursor()).view(snapshot, 0, Overview(), Thresholds()))
    with suppress(BrokenRecord):
        runtime.translate(data[1:], Tree(), None, 0)


def commands(data):
    script = data.decode(errors="replace")
    checks.events("t", 0, script, "/shop", 0)
    shell.commands(script)
    ToolCall("", command=script).touches("/shop")
    CLASSIFIER.classify("Bash", script, "shared")


if __name__ == "__main__":
    SOURCES, target = _sources(), {"logs": logs, "commands": commands}[sys.argv.pop(1)]
    seeds = [script.encode() for script in COMMANDS]
    if target is logs:
        runs = (
            (index, lines[n : n + 12]) for index, (_, lines) in enumerate(SOURCES) for n in range(0, len(lines), 40)
        )
        seeds = [bytes([index]) + b"".join(run) for index, run in runs]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], target)
        atheris.Fuzz()
