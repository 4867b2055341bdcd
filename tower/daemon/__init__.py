"""One daemon for each user and machine: the socket, and the wiring between the other packages."""
