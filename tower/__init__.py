"""Tower is a terminal control tower for swarms of coding agents.

Every module here is private but `tower.sdk`. What else programs may rely on is listed in docs/scripting.md.
"""
