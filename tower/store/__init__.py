"""This package stores what outlives the daemon: in SQLite databases, and in exported files."""
