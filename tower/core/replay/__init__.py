"""This package holds recordings, and the views of the past that are made from them.

A recording is a list of events: those of the logs, and the daemon's notes of what no log shows. It is played once
through a tree, and each thread's row is kept whenever it changes. On the resulting timeline, a seek is only a lookup.
"""
