"""What tower does to the machine: installing hooks, ending commands, signalling whole processes."""
