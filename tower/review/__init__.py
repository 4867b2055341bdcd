"""Copies of written files, the evidence on a thread's work, and repairs."""
