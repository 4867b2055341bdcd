"""This module lists the variables that move a runtime's files. With none set, a command need not load the runtimes."""

PATH_VARIABLES = ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "OPENCODE_DB", "OPENCODE_CONFIG_DIR", "DSH_HOME")
