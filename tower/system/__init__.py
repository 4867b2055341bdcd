"""Processes and git: every call that differs between operating systems is here."""
