"""This package holds the events, the swarm tree, conflicts, alerts, orders and the gate.

It does no I/O and reads no clock.
"""
