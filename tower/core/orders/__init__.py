"""Orders: their types, how they are typed, and what a request changes."""
