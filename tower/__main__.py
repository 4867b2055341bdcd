"""`python -m tower` runs the same command as `tower`."""

from tower.cli.main import main

main()
