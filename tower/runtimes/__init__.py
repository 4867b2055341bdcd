"""One package per runtime: read its logs, translate and install its hooks, say how to stop a thread."""
