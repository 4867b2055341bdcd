"""This module is the adapter for the OpenAI Agents SDK: `Runner = TowerRunner()`.

The SDK's hooks are not inherited by an agent that runs as a tool, and say nothing when a request or a run fails. Its
spans exist only while tracing is on. So the adapter goes by the interfaces that a run calls instead: `Model`,
`ModelProvider`, and the callbacks of tools and handoffs. It wraps them in place as a run reaches them, because programs
compare agents by identity. Outside a TowerRunner's run, the wrappers only pass each call on.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from agents import (
    Agent,
    AgentOutputSchemaBase,
    FunctionTool,
    Handoff,
    ItemHelpers,
    Model,
    ModelProvider,
    ModelResponse,
    ModelRetryAdvice,
    ModelRetryAdviceRequest,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    Tool,
    TResponseInputItem,
)
from agents.items import TResponseStreamEvent
from openai.types.responses import Response

from tower import sdk
from tower.sdk._adapting import read_stream, report_usage, task_of, tool_call

__all__ = ["TowerRunner"]

_Input = str | list[TResponseInputItem]
_Callback = Callable[..., Awaitable[Any]]


class TowerRunner:
    """A TowerRunner stands in for `agents.Runner`, and makes each run a thread in tower.

    An agent that runs as a tool is a child, and a handoff stays in its thread. With `transcript`, prompts, replies and
    the results of tools are written to tower's journal too.
    """

    def __init__(self, *, transcript: bool = False) -> None:
        self._transcript = transcript

    async def run(self, starting_agent: Agent[Any], input: _Input | RunState[Any], **options: Any) -> RunResult:
        run = self._prepare(starting_agent, input, options)
        async with run.thread:
            with run.entered():
                try:
                    return await Runner.run(starting_agent, input, **options)
                finally:
                    await run.close_provider()

    def run_sync(self, starting_agent: Agent[Any], input: _Input | RunState[Any], **options: Any) -> RunResult:
        run = self._prepare(starting_agent, input, options)
        with run.thread, run.entered():
            result = Runner.run_sync(starting_agent, input, **options)
            asyncio.get_event_loop().run_until_complete(run.close_provider())
            return result

    def run_streamed(
        self, starting_agent: Agent[Any], input: _Input | RunState[Any], context: Any = None, **options: Any
    ) -> RunResultStreaming:
        # This call may not wait, so the thread is opened by its first request.
        run = self._prepare(starting_agent, input, options)
        with run.thread.use(), run.entered():
            result = Runner.run_streamed(starting_agent, input, context, **options)
        if result.run_loop_task is not None:
            result.run_loop_task.add_done_callback(run.end_with)
        return result

    def _prepare(self, agent: Agent[Any], input: _Input | RunState[Any], options: dict[str, Any]) -> "_Run":
        """Puts the gate into the agent and the options, and returns the run."""
        given = options.get("run_config") or {}
        config = options["run_config"] = RunConfig(**given) if isinstance(given, dict) else replace(given)
        _gate_config(config)
        _gate_agent(agent)
        if isinstance(input, RunState) and input._current_agent is not None:
            _gate_agent(input._current_agent)
        run = _Run.of(agent, _prompt_in(input), self._transcript)
        if isinstance(given, dict) and "model_provider" not in given:
            run.own_provider = config.model_provider
        return run


@dataclass
class _Run:
    """A _Run is what the wrappers know about the run that calls them."""

    thread: sdk.Thread
    transcript: bool
    own_provider: ModelProvider | None = None
    """The program named no provider, so this one was made. The SDK takes it for the program's, and leaves it open."""
    closing: asyncio.Task[None] | None = None
    """This closes that provider after a streamed run. The loop keeps only a weak reference to it."""
    failure: BaseException | None = None
    """This ended the latest request. An agent tool turns its run's errors into text, so they are seen only here."""
    told: list[tuple[list[TResponseInputItem], TResponseInputItem]] = field(default_factory=list)
    """These are the operator's messages, each with the items that came before it."""

    @classmethod
    def of(cls, agent: Agent[Any], prompt: str, transcript: bool) -> "_Run":
        return cls(sdk.thread(agent.name, task=task_of(prompt, transcript)), transcript)

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _current_run.set(self)
        try:
            yield
        finally:
            _current_run.reset(token)

    async def perform(self, invoke: _Callback) -> Any:
        """Runs an agent tool in this thread. If the thread is killed, it raises with the reason for the parent."""
        async with self.thread:
            with self.entered():
                result = await invoke()
            if isinstance(self.failure, sdk.Killed):
                raise self.failure
            self.thread.close(self.failure)
            return result

    def end_with(self, task: asyncio.Task[Any]) -> None:
        self.thread.close(asyncio.CancelledError() if task.cancelled() else task.exception())
        self.closing = task.get_loop().create_task(self.close_provider())

    async def close_provider(self) -> None:
        if self.own_provider:
            await self.own_provider.aclose()

    def with_messages(self, input: _Input, text: str) -> _Input:
        """Adds the operator's new message, and puts back the earlier ones, which the SDK's own history lacks.

        A message is left out once the items before it are gone, as when the server keeps the conversation.
        """
        if not (text or self.told):
            return input
        items = ItemHelpers.input_to_new_input_list(input)
        if text:
            self.told.append((list(items), {"role": "user", "content": text}))
        merged = list(items)
        for before, message in reversed(self.told):
            if items[: len(before)] == before:
                merged.insert(len(before), message)
        return merged

    def report(self, request: sdk.Request, response: ModelResponse | Response) -> None:
        if usage := response.usage:
            details = usage.input_tokens_details
            report_usage(
                request,
                prompt=usage.input_tokens,
                output=usage.output_tokens,
                cache_read=getattr(details, "cached_tokens", 0) or 0,
                cache_write=getattr(details, "cache_write_tokens", 0) or 0,
                model=getattr(response, "model", None),
            )
        if self.transcript:
            for text in filter(None, map(ItemHelpers.extract_text, response.output)):
                self.thread.log(text)


_current_run: ContextVar[_Run | None] = ContextVar("tower_openai_agents_run", default=None)


class _GatedModel(Model):
    """A _GatedModel asks the gate before it sends a request, and reports the reply."""

    def __init__(self, wrapped: Model, name: str | None = None) -> None:
        self._wrapped = wrapped
        self._name = str(getattr(wrapped, "model", None) or name or "")
        self._provider = "openai"
        if not isinstance(wrapped, OpenAIResponsesModel | OpenAIChatCompletionsModel):
            # LiteLLM and its like name a model as `provider/model`.
            prefix, _, self._name = self._name.rpartition("/")
            self._provider = prefix.partition("/")[0]

    async def get_response(
        self,
        system_instructions: str | None,
        input: _Input,
        model_settings: ModelSettings,
        tools: list[Tool],
        output_schema: AgentOutputSchemaBase | None,
        handoffs: list[Handoff],
        *args: Any,
        **kwargs: Any,
    ) -> ModelResponse:
        rest: tuple[Any, ...] = (model_settings, tools, output_schema, handoffs, *args)
        run = _current_run.get()
        if run is None:
            return await self._wrapped.get_response(system_instructions, input, *rest, **kwargs)
        async with self._request(run, tools, handoffs) as request:
            input = run.with_messages(input, request.message)
            with run.thread.use():
                response = await self._wrapped.get_response(system_instructions, input, *rest, **kwargs)
            run.report(request, response)
            return response

    async def stream_response(
        self,
        system_instructions: str | None,
        input: _Input,
        model_settings: ModelSettings,
        tools: list[Tool],
        output_schema: AgentOutputSchemaBase | None,
        handoffs: list[Handoff],
        *args: Any,
        **kwargs: Any,
    ) -> AsyncIterator[TResponseStreamEvent]:
        rest: tuple[Any, ...] = (model_settings, tools, output_schema, handoffs, *args)
        run = _current_run.get()
        # The SDK's alias for an event hides its fields from mypy.
        event: Any
        if run is None:
            stream = self._wrapped.stream_response(system_instructions, input, *rest, **kwargs)
            async with aclosing(read_stream(stream, None)) as events:
                async for event in events:
                    yield event
            return
        async with self._request(run, tools, handoffs) as request:
            input = run.with_messages(input, request.message)
            stream = self._wrapped.stream_response(system_instructions, input, *rest, **kwargs)
            async with aclosing(read_stream(stream, run.thread)) as events:
                async for event in events:
                    if event.type == "response.completed" or event.type == "response.incomplete":
                        run.report(request, event.response)
                    yield event

    @asynccontextmanager
    async def _request(self, run: _Run, tools: list[Tool], handoffs: list[Handoff]) -> AsyncIterator[sdk.Request]:
        # Only here are all the tools known that the reply can call, those of MCP servers included.
        _gate_tools(tools)
        for handoff in handoffs:
            handoff.on_invoke_handoff = _Wrapper.around(handoff.on_invoke_handoff, _hand_off)
        request = sdk.request(model=self._name, provider=self._provider, thread=run.thread)
        run.failure = None
        try:
            yield await request.aopen()
        except GeneratorExit:
            raise
        except BaseException as error:
            run.failure = error
            raise
        finally:
            request.close(run.failure)

    # What follows only passes calls on, so that the SDK sends the same requests as it would without tower.

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_wrapped"), name)

    def get_default_model_settings(self) -> ModelSettings | None:
        return self._wrapped.get_default_model_settings()

    def get_live_input_mode(self) -> Literal["steer", "queue", "defer"]:
        return self._wrapped.get_live_input_mode()

    def get_retry_advice(self, request: ModelRetryAdviceRequest) -> ModelRetryAdvice | None:
        return self._wrapped.get_retry_advice(request)

    async def close(self) -> None:
        await self._wrapped.close()

    def _get_request_settings(self, settings: ModelSettings, **options: Any) -> ModelSettings:
        return self._wrapped._get_request_settings(settings, **options)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._wrapped._cleanup_on_run_end(owner)


class _GatedProvider(ModelProvider):
    """A _GatedProvider puts the gate before each model that an agent gives by name."""

    def __init__(self, wrapped: ModelProvider) -> None:
        self._wrapped = wrapped

    def get_model(self, model_name: str | None) -> Model:
        return _gated(self._wrapped.get_model(model_name), model_name)

    async def aclose(self) -> None:
        await self._wrapped.aclose()


class _Wrapper:
    """A _Wrapper passes the calls of a callback through a function, and is that callback in every other respect.

    The SDK checks a call's arguments before an approval only if it knows the class of the tool's callback.
    """

    def __init__(self, callback: _Callback, function: _Callback) -> None:
        self._callback = callback
        self._function = function

    @classmethod
    def around(cls, callback: _Callback, function: _Callback) -> _Callback:
        return callback if type(callback) is cls else cls(callback, function)

    async def __call__(self, context: Any, arguments: str) -> Any:
        return await self._function(self._callback, context, arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_callback"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._callback.__class__


def _gated(model: Model, name: str | None = None) -> Model:
    return model if isinstance(model, _GatedModel) else _GatedModel(model, name)


def _gate_config(config: RunConfig) -> None:
    if isinstance(config.model, Model):
        config.model = _gated(config.model)
    if not isinstance(config.model_provider, _GatedProvider):
        config.model_provider = _GatedProvider(config.model_provider)


def _gate_agent(agent: Agent[Any]) -> None:
    if isinstance(agent.model, Model):
        agent.model = _gated(agent.model)
    # A run that resumes after an approval calls a tool before it makes any request.
    _gate_tools(agent.tools)


def _gate_tools(tools: Iterable[Tool]) -> None:
    for tool in tools:
        if isinstance(tool, FunctionTool):
            tool.on_invoke_tool = _Wrapper.around(tool.on_invoke_tool, partial(_call_tool, tool))


async def _hand_off(invoke: _Callback, context: object, arguments: str) -> Agent[Any]:
    agent: Agent[Any] = await invoke(context, arguments)
    if run := _current_run.get():
        _gate_agent(agent)
        run.thread.log(f"Handed off to {agent.name}.", kind="note")
    return agent


async def _call_tool(tool: FunctionTool, invoke: _Callback, context: object, arguments: str) -> Any:
    run = _current_run.get()
    if run is None:
        return await invoke(context, arguments)
    parsed = _parse(arguments)
    try:
        async with tool_call(tool.name, parsed, run.thread) as call:
            if tool._agent_instance is None:
                result = await invoke(context, arguments)
            else:
                prompt = parsed.get("input") if isinstance(parsed, dict) else None
                child = _child_run(tool, prompt if isinstance(prompt, str) else arguments, run.transcript)
                result = await child.perform(partial(invoke, context, arguments))
            if run.transcript:
                call.result(str(result))
            return result
    except (sdk.Killed, sdk.Refused) as error:
        # An exception would end the whole run. If this very thread was killed, its next request raises instead.
        return str(error)


def _child_run(tool: FunctionTool, prompt: str, transcript: bool) -> _Run:
    """Returns the run of an agent tool. The SDK has no public way from such a tool to its agent and its config."""
    _gate_agent(tool._agent_instance)
    if tool._resolve_agent_tool_run_config and (own_config := tool._resolve_agent_tool_run_config(None)):
        _gate_config(own_config)
    return _Run.of(tool._agent_instance, prompt, transcript)


def _parse(arguments: str) -> object:
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def _prompt_in(input: _Input | RunState[Any]) -> str:
    """Returns the text of the last message from the user."""
    if not isinstance(input, list):
        return input if isinstance(input, str) else ""
    prompts = [item.get("content") for item in input if isinstance(item, dict) and item.get("role") == "user"]
    content: Any = prompts[-1] if prompts else ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
