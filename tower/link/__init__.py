"""Messages between the daemon and its clients, and the socket and the SSH channel that carry them."""
