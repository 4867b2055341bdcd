"""Alerts: what needs the operator, derived from the state of a host."""
