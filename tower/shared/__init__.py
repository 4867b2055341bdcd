"""This package lets hosts share throttles, rates, daily budgets and quota holds through a Valkey or Redis server."""
