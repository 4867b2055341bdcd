"""This package acts on the machine: it installs hooks, ends commands and signals whole processes."""
