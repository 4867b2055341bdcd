"""This module is the adapter for Pydantic AI: `Agent(..., capabilities=[TowerCapability()])`."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.capabilities import (
    AbstractCapability,
    ValidatedToolArgs,
    WrapModelRequestHandler,
    WrapRunHandler,
    WrapToolExecuteHandler,
)
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ModelResponseStreamEvent, ToolCallPart
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from tower import sdk
from tower.sdk._adapting import read_stream, report_usage, task_of, tool_call

__all__ = ["TowerCapability"]


@dataclass
class _Step:
    """A _Step is one request of a run, with every attempt at it."""

    history: list[ModelMessage] = field(default_factory=list)
    told: list[ModelMessage] = field(default_factory=list)

    def with_message(self, messages: list[ModelMessage], text: str) -> list[ModelMessage]:
        """Adds the operator's message to this attempt, to any further one, and to the run's history."""
        if text:
            message = ModelRequest.user_text_prompt(text)
            self.told.append(message)
            self.history.append(message)
        return [*messages, *self.told]


@dataclass(kw_only=True)
class TowerCapability(AbstractCapability[Any]):
    """A TowerCapability makes each run of an agent a thread in tower.

    With `transcript`, prompts, replies and the results of tools are written to tower's journal too.
    """

    transcript: bool = False
    id: str | None = "tower"
    """With an id, one that is given both to an agent and to its run counts once."""
    _step: _Step = field(default_factory=_Step, init=False, repr=False, compare=False)

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        # Runs of one agent overlap, and each has a step of its own in progress.
        return replace(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        name = ctx.agent.name if ctx.agent else None
        parts = [ctx.prompt] if isinstance(ctx.prompt, str) else ctx.prompt or []
        prompt = "\n".join(part for part in parts if isinstance(part, str))
        async with sdk.thread(name or "agent", task=task_of(prompt, self.transcript)):
            return await handler()

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        self._step = _Step(ctx.messages)
        return await handler(request_context)

    def get_wrapper_model(self, model: Model) -> Model:
        # This is called for each attempt, so a retry after a rate limit asks the gate again.
        return _GatedModel(model, self._step, self.transcript)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        handler: WrapToolExecuteHandler,
    ) -> Any:
        try:
            async with tool_call(call.tool_name, call.args_as_dict()) as tool:
                result = await handler(args)
                if self.transcript:
                    tool.result(str(result))
                return result
        except (sdk.Killed, sdk.Refused) as error:
            thread = sdk.current()
            if thread is not None and thread.killed:
                raise
            # The call was refused, or the child that ran in it was stopped. This agent reads why, and goes on.
            raise ToolFailed(str(error)) from error


class _GatedModel(WrapperModel):
    """A _GatedModel asks the gate before it sends a request, and reports the reply."""

    def __init__(self, wrapped: Model, step: _Step, transcript: bool) -> None:
        super().__init__(wrapped)
        self._step = step
        self._transcript = transcript

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        async with sdk.request(model=self.model_name, provider=self.system) as request:
            messages = self._step.with_message(messages, request.message)
            response = await super().request(messages, model_settings, model_request_parameters)
            self._report(request, response)
            return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        async with sdk.request(model=self.model_name, provider=self.system) as request:
            messages = self._step.with_message(messages, request.message)
            async with super().request_stream(
                messages, model_settings, model_request_parameters, run_context
            ) as stream:
                # The task now goes on in the reader's code, where no block would turn a cancellation into Killed.
                request._stop_watching_task()
                try:
                    yield cast(StreamedResponse, _KillableStream(stream, sdk.current()))
                finally:
                    self._report(request, stream.get())

    def _report(self, request: sdk.Request, response: ModelResponse) -> None:
        usage = response.usage
        report_usage(
            request,
            prompt=usage.input_tokens,
            output=usage.output_tokens,
            cache_read=usage.cache_read_tokens,
            cache_write=usage.cache_write_tokens,
            model=response.model_name,
        )
        thread = sdk.current()
        if self._transcript and thread is not None:
            if response.thinking:
                thread.log(response.thinking, kind="thought")
            if response.text:
                thread.log(response.text)


class _KillableStream:
    """A _KillableStream raises Killed in its reader after a kill, and is the model's stream in every other respect."""

    def __init__(self, stream: StreamedResponse, thread: sdk.Thread | None) -> None:
        vars(self).update(_stream=stream, _thread=thread)

    def __aiter__(self) -> AsyncIterator[ModelResponseStreamEvent]:
        return read_stream(aiter(self._stream), self._thread)

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_stream"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._stream, name, value)
