"""This package finds, watches, tails and indexes the runtimes' logs, and prices what they record."""
