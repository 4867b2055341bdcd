"""This package holds the model of one machine, and the scanners that keep it up to date."""
