"""This module is the adapter for LangGraph, and so for LangChain's agents and deepagents: `instrument()`.

It is a callback handler, because callbacks reach every graph that runs inside another. A middleware would reach neither
a graph built by hand nor the default sub-agent of deepagents, and is not told when a run fails.
"""

import inspect
import sys
from asyncio import CancelledError
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from itertools import chain
from typing import Any, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolInvocationError
from langgraph.types import Command

from tower import sdk
from tower.sdk._adapting import report_usage, task_of, tool_call

__all__ = ["instrument"]


def instrument(*, transcript: bool = False) -> None:
    """Makes each later run of a graph in this process a thread in tower. A graph that runs inside another is its child.

    With `transcript`, prompts, replies and the results of tools are written to tower's journal too.
    """
    _handler.transcript = transcript
    # As the variable's default, the handler is found from every task and every thread of the process.
    register_configure_hook(ContextVar("tower_langgraph_handler", default=_handler), inheritable=True)


class _ToolError(ToolInvocationError):
    """A _ToolError is given to the model as the result of its call. A ToolNode lets any other error end the run."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)
        self.message = message


class _ToolKilled(_ToolError, sdk.Killed):
    """A _ToolKilled says that a call's thread, or the child that ran in it, was killed."""


class _ToolRefused(_ToolError, sdk.Refused):
    """A _ToolRefused says that a call, or a step of the child that ran in it, was refused."""


@contextmanager
def _raising_tool_errors() -> Iterator[None]:
    try:
        yield
    except sdk.Killed as error:
        raise _ToolKilled(str(error)) from error
    except sdk.Refused as error:
        raise _ToolRefused(str(error)) from error


@dataclass
class _Run:
    """A _Run is a graph, a node, a request, a tool call or any other runnable that has started and not ended."""

    thread: sdk.Thread | None
    """The run's steps are made for this thread."""
    inherited: sdk.Thread | None
    """This is the current thread in the run's code, until the program opens one of its own there."""
    namespace: str
    """This names the node that the run is, or is in."""
    name: str = ""
    inputs: object = None
    step: sdk.Thread | sdk.Request | sdk.Tool | None = None
    """This is what the run is to tower, if anything."""
    leave: Callable[[BaseException | None], object] | None = None
    """For a node, this ends the block in which a kill cancels its task. It raises Killed if one did."""


class _SyncOrAsync:
    """A _SyncOrAsync is a callback with two forms, of which each caller gets its own.

    LangChain has one handler serve both kinds of run. But a blocking callback would stop every task of an async run,
    and a sync run ignores what a coroutine raises. A running loop does not tell them apart, since a notebook has one.
    """

    def __init__(self, blocking: Callable[..., Any], awaitable: Callable[..., Any]) -> None:
        self._blocking = blocking
        self._awaitable = awaitable

    def __get__(self, handler: object, owner: type | None = None) -> Any:
        caller_is_async = sys._getframe(1).f_code.co_flags & inspect.CO_COROUTINE
        return (self._awaitable if caller_is_async else self._blocking).__get__(handler, owner)


class _TowerHandler(BaseCallbackHandler):
    """A _TowerHandler follows every run in the process, and asks the gate before each request and tool call."""

    raise_error = True
    run_inline = True

    def __init__(self) -> None:
        self.transcript = False
        self._runs: dict[UUID | None, _Run] = {}
        self._nodes: dict[str, _Run] = {}

    def _start(self, run_id: UUID, parent_run_id: UUID | None, metadata: Mapping[str, Any] | None) -> _Run:
        namespace = (metadata or {}).get("langgraph_checkpoint_ns", "")
        parent = self._runs.get(parent_run_id)
        # In a node such as `prompt | model.bind_tools(...)`, LangChain names a parent in the outer graph for the model.
        if parent and parent.namespace != namespace:
            parent = self._nodes.get(namespace, parent)
        current = sdk.current()
        thread = parent.thread if parent and parent.inherited is current else current
        run = self._runs[run_id] = _Run(thread, current, namespace)
        return run

    @contextmanager
    def _forgetting_on_failure(self, run_id: UUID) -> Iterator[None]:
        """No other callback follows for a run whose first one raises."""
        try:
            yield
        except BaseException:
            del self._runs[run_id]
            raise

    def on_chain_start(
        self,
        serialized: dict[str, Any],
        inputs: dict[str, Any],
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        is_node = any(tag.startswith("graph:step:") for tag in tags or ())
        graph = self._runs.get(parent_run_id) if is_node else None
        # Nothing marks a graph when it starts, so it is known by its first node.
        if graph and graph.step is None:
            task = task_of(_last_message_in(graph.inputs), self.transcript)
            graph.step = graph.thread = sdk.thread(graph.name, task=task, parent=graph.thread)
        run = self._start(run_id, parent_run_id, kwargs.get("metadata"))
        run.name, run.inputs = kwargs.get("name") or "graph", inputs
        if graph and graph.thread:
            # A node may run in its caller's context and end in another, where the current thread could not be put back.
            context, block = copy_context(), graph.thread.use()
            with self._forgetting_on_failure(run_id):
                context.run(block.__enter__)
            run.leave = lambda error: context.run(block.__exit__, type(error) if error else None, error, None)
            self._nodes[run.namespace] = run

    def on_chain_end(self, outputs: dict[str, Any], *, run_id: UUID, **kwargs: Any) -> None:
        self._end_chain(run_id, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._end_chain(run_id, error)

    def _end_chain(self, run_id: UUID, error: BaseException | None) -> None:
        run = self._runs.pop(run_id, None)
        if run and run.leave:
            self._nodes.pop(run.namespace, None)
            run.leave(error)
        if run and run.step:
            run.step.close(_failure(error))

    @contextmanager
    def _cancelling_node_on_kill(self, run_id: UUID) -> Iterator[None]:
        """`with_retry` would try again after any Exception. The node turns the cancellation back into Killed."""
        try:
            yield
        except sdk.Killed as error:
            node = self._nodes.get(self._runs[run_id].namespace)
            if node and node.thread and node.thread.killed:
                raise CancelledError from error
            raise

    def _open_request(self, serialized: object, messages: list[list[BaseMessage]], **event: Any) -> None:
        with self._forgetting_on_failure(event["run_id"]), self._cancelling_node_on_kill(event["run_id"]):
            _prepare(self._new_request(**event).open(), messages[0], event)

    async def _aopen_request(self, serialized: object, messages: list[list[BaseMessage]], **event: Any) -> None:
        with self._forgetting_on_failure(event["run_id"]), self._cancelling_node_on_kill(event["run_id"]):
            _prepare(await self._new_request(**event).aopen(), messages[0], event)

    on_chat_model_start = _SyncOrAsync(_open_request, _aopen_request)

    def _new_request(
        self, run_id: UUID, parent_run_id: UUID | None, metadata: Mapping[str, Any] | None, **_: Any
    ) -> sdk.Request:
        run = self._start(run_id, parent_run_id, metadata)
        metadata = metadata or {}
        model, provider = metadata.get("ls_model_name") or "", metadata.get("ls_provider") or ""
        run.step = sdk.request(model=model, provider=provider, thread=run.thread)
        return run.step

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        run = self._runs.pop(run_id, None)
        if run is None or not isinstance(run.step, sdk.Request):
            return
        # Where several replies were asked for, each carries the usage of the whole request.
        generation = next(chain.from_iterable(response.generations), None)
        if isinstance(generation, ChatGeneration) and isinstance(reply := generation.message, AIMessage):
            if usage := reply.usage_metadata:
                details = usage.get("input_token_details", {})
                report_usage(
                    run.step,
                    prompt=usage["input_tokens"],
                    output=usage["output_tokens"],
                    cache_read=details.get("cache_read") or 0,
                    cache_write=details.get("cache_creation") or 0,
                    model=reply.response_metadata.get("model_name"),
                )
            if self.transcript and run.thread and reply.text:
                run.thread.log(str(reply.text))
        run.step.close()

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if (run := self._runs.pop(run_id, None)) and run.step:
            run.step.close(error)

    def _open_tool(self, serialized: Mapping[str, Any], text: str, **event: Any) -> None:
        with self._forgetting_on_failure(event["run_id"]), _raising_tool_errors():
            self._new_tool(serialized, text, **event).__enter__()
        self._runs[event["run_id"]].inherited = sdk.current()

    async def _aopen_tool(self, serialized: Mapping[str, Any], text: str, **event: Any) -> None:
        with self._forgetting_on_failure(event["run_id"]), _raising_tool_errors():
            await self._new_tool(serialized, text, **event).__aenter__()
        self._runs[event["run_id"]].inherited = sdk.current()

    on_tool_start = _SyncOrAsync(_open_tool, _aopen_tool)

    def _new_tool(
        self,
        serialized: Mapping[str, Any] | None,
        text: str,
        run_id: UUID,
        parent_run_id: UUID | None,
        inputs: object = None,
        metadata: Mapping[str, Any] | None = None,
        **_: Any,
    ) -> sdk.Tool:
        run = self._start(run_id, parent_run_id, metadata)
        name = (serialized or {}).get("name", "tool")
        run.step = tool_call(name, text if inputs is None else inputs, run.thread)
        return run.step

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if (run := self._runs.pop(run_id, None)) and isinstance(run.step, sdk.Tool):
            if self.transcript:
                run.step.result(_text_of_result(output))
            with _raising_tool_errors():
                run.step.__exit__(None, None, None)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if (run := self._runs.pop(run_id, None)) and run.step:
            with _raising_tool_errors():
                run.step.__exit__(type(error), _failure(error), None)
                if isinstance(error, sdk.Killed | sdk.Refused):
                    raise error


_handler = _TowerHandler()


def _failure(error: BaseException | None) -> BaseException | None:
    """An interrupt, and a command for the parent graph, travel as exceptions but are no failures."""
    return None if isinstance(error, GraphBubbleUp) else error


def _prepare(request: sdk.Request, messages: list[BaseMessage], event: Mapping[str, Any]) -> None:
    """Makes a granted request ready to go."""
    # A callback gets a copy of the list but the real messages, so the operator's words can only join the last one.
    if request.message and messages:
        last = messages[-1]
        if isinstance(last.content, str):
            last.content = f"{last.content}\n\n{request.message}"
        else:
            last.content = [*last.content, {"type": "text", "text": request.message}]
    # `generate` sends none of a batch until all have started, so to keep their slots would hang under a small limit.
    if event.get("batch_size", 1) > 1:
        request.close()


def _last_message_in(inputs: object) -> str:
    """Returns the text of the last message in a graph's input or update, in any of the forms that LangGraph takes."""
    given = inputs.get("messages") if isinstance(inputs, Mapping) else inputs
    last = given[-1] if isinstance(given, list) and given else given
    try:
        return str(convert_to_messages([cast(Any, last)])[0].text)
    except Exception:
        # A graph's state is the program's own, and need not hold messages at all.
        return ""


def _text_of_result(output: object) -> str:
    """A tool that changes the graph's state, such as the one that runs a sub-agent, has its result in a Command."""
    if isinstance(output, Command):
        return _last_message_in(output.update)
    return str(output.text if isinstance(output, BaseMessage) else output)
