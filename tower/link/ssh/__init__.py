"""This package reaches a host as the user's own `ssh` would."""

import asyncio

from tower.link.ssh.base import AskOperator, PermanentlyUnreachable, Shell


async def shell(name: str, ask: AskOperator, use_system: bool) -> Shell:
    """Returns a shell on a host. It uses asyncssh if that reads the config as OpenSSH does, and otherwise `ssh`."""
    # Every command imports this package for its errors, and few reach a host.
    from tower.link.ssh import system

    why = '`ssh = "system"` is set'
    if not use_system:
        # Importing asyncssh takes a quarter of a second, which must not hold up the screen.
        await asyncio.to_thread(__import__, "tower.link.ssh.native")
        from tower.link.ssh.native import NativeShell, UnsupportedConfig

        try:
            return await NativeShell.configured(name, ask)
        except UnsupportedConfig as error:
            why = f"tower cannot use your SSH config by itself ({error})"
    if not system.is_installed():
        raise PermanentlyUnreachable(f"{why}, and there is no `ssh` on the PATH")
    return system.SystemShell(name, ask)
