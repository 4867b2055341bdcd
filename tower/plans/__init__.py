"""This package runs a plan file in waves, each task in a git worktree of its own."""
