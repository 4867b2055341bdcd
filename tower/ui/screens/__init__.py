"""These are the three screens: live, replay and the list of past swarms. Each binds its keys and holds its panes."""
