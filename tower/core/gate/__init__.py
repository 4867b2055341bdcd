"""The gate answers each ticket with go, hold or refuse. Each kind of limit has a module here."""
