"""This package answers questions about all the logs of a host at once: what they cost, and where a word occurs.

Its work blocks, and may fork to use the cores. A command calls it directly. The screen and the bridge have an event
loop and threads, so they reach it through a child process: see `fleet/history_client.py`.
"""
