"""`tower attach` and `tower detach` edit the files themselves, so that detaching never depends on a working daemon."""

import asyncio
import os
from contextlib import suppress

from tower import config
from tower.actions.attach import Attachments, describe
from tower.cli.common import connections, consent
from tower.core.errors import TowerError
from tower.daemon import lifecycle
from tower.link import messages as msg
from tower.link.client import Client
from tower.paths import Paths
from tower.runtimes import registry


def change(names: list[str], attach: bool, yes: bool) -> None:
    paths = Paths(os.environ)
    if attach:
        config.load(paths.config)
    else:
        connections.tolerate_bad_config()
    attachments = Attachments(paths, registry.load(os.environ))
    lines = describe(attachments.prepare(names, attach))
    if lines and attach and not yes:
        consent.ask(lines)
    elif lines:
        # Detaching only takes back what the user agreed to, so it shows the change and does not ask.
        print(*lines, "", sep="\n")
    asyncio.run(_carry_out(attachments, names, attach, paths))


async def _carry_out(attachments: Attachments, names: list[str], attach: bool, paths: Paths) -> None:
    # The daemon is started first, so that it hears the first hook of a swarm that is already running.
    if attach:
        await connections.local().start()
    try:
        # The edits are worked out again, because a file may have changed while the question stood.
        for change in attachments.prepare(names, attach):
            print(await attachments.carry_out(change))
    finally:
        with suppress(TowerError):
            # A daemon of an earlier release is replaced first, since it would refuse the request and go on holding.
            await lifecycle.greet(paths)
            reply = await Client(paths.socket).ask(msg.Rehook(), msg.TextReply)
            if attach and reply.lines:
                print(*reply.lines, sep="\n")
