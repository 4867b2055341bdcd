"""This package presents this machine and any remote hosts as one source of views and one place to send requests."""
