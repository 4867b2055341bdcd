"""This package reaches processes, files, git and tmux. Every call that differs between operating systems is here."""
