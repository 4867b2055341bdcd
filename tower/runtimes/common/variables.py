"""Every variable that moves a runtime's files. Where none is set, a command can spare itself loading the runtimes."""

MOVING = ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "OPENCODE_DB", "DSH_HOME")
