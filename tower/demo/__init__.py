"""This package runs a simulated swarm in a scratch home.

Two simulated runtimes write logs in the real formats, call the hooks that a real attach installed, and run real
processes. So the demo goes through the same readers and the same gate as any swarm, and every key works on it.
"""
