"""Messages between the daemon and its clients, and the socket that carries them."""
