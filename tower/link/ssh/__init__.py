"""Reaches a host as the user's own `ssh` would."""

import asyncio
import shutil

from tower.link.ssh.base import Ask, Refused, Shell
from tower.link.ssh.system import SystemShell


async def shell(name: str, ask: Ask, use_system: bool) -> Shell:
    """It connects when its first command starts."""
    why = '`ssh = "system"` is set'
    if not use_system:
        # A quarter of a second, which must not hold up the screen.
        await asyncio.to_thread(__import__, "tower.link.ssh.native")
        from tower.link.ssh.native import NativeShell, Unsupported

        try:
            return await NativeShell.configured(name, ask)
        except Unsupported as error:
            why = f"tower cannot use your SSH config by itself ({error})"
    if not shutil.which("ssh"):
        raise Refused(f"{why}, and there is no `ssh` on the PATH")
    return SystemShell(name, ask)
