"""This package holds the messages between the daemon and its clients, and the socket and SSH channel they travel on."""
