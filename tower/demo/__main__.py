"""The demo's own processes: `stagehand`, or the name of a runtime to play."""

import asyncio
import os
import sys
from pathlib import Path

from tower.core.errors import TowerError
from tower.demo import stage, story


async def play(runtime: str, home: Path) -> None:
    loop = asyncio.get_running_loop()
    # The input closes when the stagehand is gone.
    loop.add_reader(sys.stdin, os._exit, 0)
    player, script = story.CAST[runtime]
    await player(home).perform(script)
    await loop.create_future()


role, scratch = sys.argv[1], Path(os.environ["HOME"])
if not scratch.name.startswith("tower-demo-"):
    sys.exit("this is a part of `tower demo`, and runs only in its scratch folder")
try:
    stage.stagehand(scratch, list(story.CAST)) if role == "stagehand" else asyncio.run(play(role, scratch))
except TowerError as error:
    sys.exit(str(error))
