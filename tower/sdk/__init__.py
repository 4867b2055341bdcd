"""This package lets tower see and control a swarm of your own.

    async with sdk.thread("reviewer"):
        async with sdk.request(model="glm-5", provider="zai") as request:
            reply = await call_the_model()
            request.usage(input=100, output=10)

The names in `__all__` are public, and so is each adapter module. Whatever starts with an underscore is not.
"""

from tower.sdk._blocks import Killed, Refused, Thread, current, environ, thread
from tower.sdk._steps import Request, Tool, request, tool

__all__ = ["Killed", "Refused", "Request", "Thread", "Tool", "current", "environ", "request", "thread", "tool"]
