"""Finds, watches and tails logs, and matches their threads to processes."""
