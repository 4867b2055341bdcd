"""This package gives disk space back. It moves logs into the archive and out again, and removes spent worktrees."""
