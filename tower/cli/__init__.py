"""This package holds the commands, with one module for each command or family of commands.

`parser/` declares what can be typed, and `common/` holds what several commands share. A command's module is imported
only when the command runs, so that none pays for the others at start-up.
"""
