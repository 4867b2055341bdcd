"""Each package here reads one runtime's logs, installs and translates its hooks, and can stop its threads."""
