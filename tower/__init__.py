"""Tower is a terminal control tower for swarms of coding agents.

Every module here is private. What programs may rely on is listed in docs/scripting.md.
"""
