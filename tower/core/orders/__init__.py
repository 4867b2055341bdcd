"""This package defines the orders, parses them as they are typed, and works out what a request changes."""
