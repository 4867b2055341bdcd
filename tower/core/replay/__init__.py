"""Recordings, and the views of the past that are made from them.

A recording is events: those of the logs, and the daemon's notes of what no log shows. To develop it is to play it once
through a tree, keeping each thread's row whenever it changes. On the timeline that results, a seek is only a lookup.
"""
