"""This package holds the code that several runtimes share."""
