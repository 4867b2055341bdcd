"""Pieces that several runtimes share."""
