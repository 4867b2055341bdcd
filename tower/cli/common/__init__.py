"""This package holds what several commands share."""
