"""The model of one machine, and the scanner that keeps it up to date."""
