"""This module turns the lines of a session's log into events. That one log holds every thread of the swarm.

A child's records are stamped when they reach the root, which on a busy machine is up to a second after they happened.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tower.core import events as ev
from tower.core.text import line, prose
from tower.runtimes.base import Log, UnknownRecord
from tower.runtimes.common.numbers import as_count
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.records import decode, parse_time, text_at
from tower.runtimes.common.tool_call import ToolCall
from tower.runtimes.copilot import records, tools
from tower.runtimes.copilot.records import COMPACTION, FIELDS, RECORD, SHUTDOWN, USAGE_REPORT, Shutdown, Usage

_KNOWN_TYPE_PREFIXES = frozenset(
    {
        "abort", "assistant", "external_tool", "hook", "human_response", "mcp", "model", "permission", "session",
        "skill", "subagent", "system", "tool", "tool_search", "user",
    }
)  # fmt: skip
_CONVERSATION_REQUESTS = (None, "conversation-agent", "conversation-subagent", "conversation-user")
_SPAWN_SPACING_S = 0.0001
"""Times are whole milliseconds. Spawns are set this far apart, so that children keep the order of their calls."""


@dataclass(slots=True)
class _Agent:
    """An _Agent is what the reader remembers of one thread."""

    id: str
    runs_within: str | None = None
    """This is its parent, unless it runs in the background."""
    in_turn: bool = False
    has_ended: bool = False
    answer: str | None = None
    """This is the text of the current step's reply, if the turn ends with that step."""
    is_cut_off: bool = False
    is_stamped_late: bool = False
    """It is a child with hooks, so the gate may have granted its next request before the time of a record."""
    has_unreported_reply: bool = False
    served_by: tuple[str | None, int | None] = (None, None)
    """These are the provider and the context window that were last reported."""
    calls: dict[str, ToolCall] = field(default_factory=dict)
    spawns: dict[str, tuple[str, float]] = field(default_factory=dict)
    """This maps each spawn call whose child has not begun to its stand-in and its time."""
    spawns_in_reply: Counter[str] = field(default_factory=Counter)


class SwarmLogReader:
    """A SwarmLogReader reads one session's log. It skips the history that a fork has copied."""

    def __init__(self, log: Log) -> None:
        self.version: str | None = None
        self._about = log.about
        self._cwd = log.about.cwd or ""
        self._at = log.about.at
        self._previous_at = log.about.at
        self._last_id = ""
        self._may_be_copied = True
        self._agents: dict[str, _Agent] = {}
        self._last_spawn_at = 0.0
        self._asking_by_hook: dict[str, str] = {}
        """This maps each permissionRequest hook that is running to its thread."""
        self._totals: dict[str, ev.Tokens] | None = {}
        """These are the totals by model of a version that logs no single requests. Any other has None."""
        self._handlers: dict[str, Callable[[_Agent, dict[str, Any]], list[ev.Event]]] = {
            "session.resume": self._resume,
            "session.context_changed": self._context_changed,
            "session.task_complete": self._task_complete,
            "session.error": self._error,
            "abort": self._abort,
            "user.message": self._prompt,
            "assistant.turn_start": self._step_start,
            "assistant.message": self._reply,
            "assistant.turn_end": self._step_end,
            "tool.execution_start": self._call,
            "tool.execution_complete": self._result,
            "permission.requested": self._permission_requested,
            "permission.completed": self._permission_completed,
            "hook.start": self._hook_start,
            "hook.end": self._hook_end,
            "subagent.started": self._child_started,
            "subagent.completed": self._child_completed,
            "subagent.failed": self._child_failed,
        }

    def read(self, line: bytes) -> list[ev.Event]:
        record = decode(RECORD, line)
        if record.id and record.id == self._last_id:
            return []
        self._last_id = record.id
        if record.type == "session.start":
            self.version = text_at(decode(FIELDS, record.data), "copilotVersion") or None
            return []
        if self._may_be_copied and self.version and records.is_copied(record, self._about.at):
            # A shutdown's totals would include those of the origin.
            self._totals = None
            return []
        self._may_be_copied = False
        self._previous_at = self._at
        self._at = parse_time(record.timestamp, self._at)
        name = record.agentId or self._about.thread
        agent = self._agents.get(name) or _Agent(name)
        if record.type == "session.usage_record":
            events = self._usage(agent, decode(USAGE_REPORT, record.data).usage)
        elif record.type == "session.compaction_complete":
            events = self._compaction(agent, decode(COMPACTION, record.data).compactionTokensUsed)
        elif record.type == "session.shutdown" and record.agentId is None:
            events = self._shutdown(decode(SHUTDOWN, record.data))
        elif record.type in self._handlers:
            events = self._handlers[record.type](agent, decode(FIELDS, record.data))
        elif record.type.partition(".")[0] in _KNOWN_TYPE_PREFIXES:
            return []
        else:
            raise UnknownRecord(record.type)
        return [*self._introduce(agent), *events]

    def _introduce(self, agent: _Agent) -> list[ev.Event]:
        """A child is known from its first record, so that it still counts if the line on its start is damaged."""
        if agent.id in self._agents:
            return []
        self._agents[agent.id] = agent
        root = self._about.thread
        if agent.id == root:
            return []
        return [ev.ThreadDescribed(agent.id, self._at, self._about.runtime, cwd=self._cwd or None, root=root)]

    # The session

    def _resume(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        events = self._context_changed(agent, {"cwd": text_at(data.get("context"), "cwd")})
        if data.get("sessionWasActive"):
            return events
        # The turns that are still open were cut off by a crash.
        return events + self._end_all(self._previous_at, "lost")

    def _context_changed(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        cwd = text_at(data, "cwd")
        if not cwd or cwd == self._cwd or agent.id != self._about.thread:
            return []
        self._cwd = cwd
        return [ev.ThreadDescribed(agent.id, self._at, cwd=cwd)]

    def _shutdown(self, shutdown: Shutdown) -> list[ev.Event]:
        events: list[ev.Event] = []
        if self._totals is not None:
            for model, report in shutdown.modelMetrics.items():
                counted = self._totals.get(model, ev.Tokens())
                more = report.usage.tokens().beyond(counted)
                self._totals[model] = counted + more
                if more.total:
                    events.append(ev.TokensSpent(self._about.thread, self._at, more, model, side=True))
        if shutdown.errorReason:
            return events + self._end_all(self._at, "failed", line(shutdown.errorReason))
        return events + self._end_all(self._at, "killed", ev.INTERRUPTED)

    def _end_all(self, at: float, outcome: ev.Outcome, reason: str = "") -> list[ev.Event]:
        root = self._about.thread
        working = [each for each in self._agents.values() if each.in_turn or not (each.has_ended or each.id == root)]
        return [event for agent in working for event in self._end(agent, ev.TurnEnded(agent.id, at, outcome, reason))]

    # Turns

    def _begin(self, agent: _Agent) -> list[ev.Event]:
        if agent.in_turn:
            return []
        agent.in_turn = True
        agent.has_ended = False
        return [ev.TurnStarted(agent.id, self._at)]

    def _end(self, agent: _Agent, ending: ev.TurnEnded) -> list[ev.Event]:
        """Several records may report one end, and the first says most."""
        if agent.has_ended:
            return []
        agent.in_turn = False
        agent.has_ended = True
        agent.answer = None
        agent.calls.clear()
        return [*self._report_reply(agent, ending.at), ending]

    def _prompt(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        task = prose(text_at(data, "content")) if records.is_prompt(data) else ""
        described: list[ev.Event] = [ev.ThreadDescribed(agent.id, self._at, task=task)] if task else []
        return described + self._begin(agent)

    def _error(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        if agent.calls:
            return []
        message = prose(text_at(data, "message"))
        trouble = classify(data.get("errorType"), data.get("errorCode"), data.get("statusCode"), message)
        return self._end(agent, ev.TurnEnded(agent.id, self._at, "failed", line(message), "", message, trouble))

    def _abort(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        return self._end(agent, ev.TurnEnded(agent.id, self._at, "killed", ev.INTERRUPTED))

    def _task_complete(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        """In autopilot mode a turn ends with a call of this name, and not with a reply."""
        if data.get("success") is not False:
            agent.answer = text_at(data, "summary")
        return []

    # Steps: Copilot calls a request with its tool calls a turn.

    def _step_start(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        agent.answer = None
        agent.spawns_in_reply.clear()
        # A child's late stamp would pass for the end of a question, or for a request that the gate has not seen.
        is_root = agent.id == self._about.thread
        return [*self._begin(agent), *([ev.RequestStarted(agent.id, self._at)] if is_root else [])]

    def _usage(self, agent: _Agent, usage: Usage) -> list[ev.Event]:
        self._totals = None
        if "compaction" in (usage.interactionType or ""):
            # The record of the compaction itself has the same tokens.
            return []
        events: list[ev.Event] = []
        is_side_call = usage.interactionType not in _CONVERSATION_REQUESTS
        if not is_side_call:
            agent.is_cut_off = usage.finishReason == "length"
            provider, window = usage.provider, usage.maxPromptTokens or None
            if agent.served_by != (provider, window):
                agent.served_by = provider, window
                events.append(ev.ThreadDescribed(agent.id, self._at, provider=provider, context_window=window))
        tokens = usage.tokens()
        if tokens.total:
            prompt = tokens.total - tokens.output
            events.append(
                ev.TokensSpent(agent.id, self._at, tokens, usage.model, prompt, is_side_call, provider=usage.provider)
            )
        return events

    def _compaction(self, agent: _Agent, usage: Usage | None) -> list[ev.Event]:
        # The totals of a shutdown, where they are counted, include this.
        if usage is None or self._totals is not None or not (tokens := usage.tokens()).total:
            return []
        prompt = tokens.total - tokens.output
        return [ev.TokensSpent(agent.id, self._at, tokens, usage.model, prompt, True, provider=agent.served_by[0])]

    def _reply(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        is_last_chunk = as_count(data.get("chunkIndex")) + 1 >= as_count(data.get("chunkCount"))
        if data.get("toolRequests"):
            agent.answer = None
            if not data.get("model") and not data.get("apiCallId") and "turnId" not in data:
                # Copilot writes this message itself, to fetch the result of background work.
                return self._begin(agent)
        elif not agent.calls:
            agent.answer = text_at(data, "content")
        agent.has_unreported_reply = is_last_chunk
        return [] if agent.is_stamped_late else self._report_reply(agent, self._at)

    def _report_reply(self, agent: _Agent, at: float) -> list[ev.Event]:
        if not agent.has_unreported_reply:
            return []
        agent.has_unreported_reply = False
        return [ev.RequestEnded(agent.id, at)]

    def _step_end(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        if agent.answer is None:
            return self._report_reply(agent, self._at)
        if agent.is_cut_off:
            return self._end(agent, ev.TurnEnded(agent.id, self._at, "failed", ev.CUT_OFF))
        return self._end(agent, ev.TurnEnded(agent.id, self._at, "done", answer=prose(agent.answer)))

    # Tools

    def _call(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        call = text_at(data, "toolCallId")
        tool_call = agent.calls[call] = tools.describe(text_at(data, "toolName"), data.get("arguments"))
        if not tool_call.child:
            return [tool_call.started(agent.id, self._at, call)]
        stand_in = tools.stand_in(agent.id, tool_call, agent.spawns_in_reply)
        is_tied = 0 <= self._last_spawn_at - self._at < 1
        self._last_spawn_at = self._last_spawn_at + _SPAWN_SPACING_S if is_tied else self._at
        agent.spawns[call] = stand_in, self._last_spawn_at
        return [tool_call.started(agent.id, self._at, call, stand_in=stand_in)]

    def _result(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        call = text_at(data, "toolCallId")
        tool_call = agent.calls.pop(call, None)
        if tool_call is None:
            return []
        if not data.get("success"):
            agent.spawns.pop(call, None)
            return [ev.ToolEnded(agent.id, self._at, call, "refused" if records.was_refused(data) else "failed")]
        code = records.exit_code(data)
        ended = ev.ToolEnded(agent.id, self._at, call, "" if code is None else f"exit {code}")
        return [ended, *tools.file_events(agent.id, self._at, tool_call, self._cwd, code)]

    def _permission_requested(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        if data.get("resolvedByHook"):
            return []
        request = data.get("permissionRequest")
        call = text_at(request, "toolCallId")
        # A child's request can be ahead of the record of its call.
        known = agent.calls.get(call)
        what = known.summary if known else line(text_at(request, "fullCommandText", "fileName", "url", "path", "kind"))
        return [ev.QuestionAsked(agent.id, self._at, f"approve `{what}`?", call or None)]

    def _permission_completed(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        return [ev.QuestionAnswered(agent.id, self._at)]

    # Hooks, tower's or any other's

    def _hook_start(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        given = data.get("input")
        kind = text_at(data, "hookType")
        if kind == "permissionRequest":
            self._asking_by_hook[text_at(data, "hookInvocationId")] = text_at(given, "agentId") or self._about.thread
        agent.is_stamped_late = agent.id != self._about.thread
        if kind != "preToolUse" or not isinstance(given, dict):
            return []
        # The hook's input has the true time, by which the reply was over and the next request had not been granted.
        return self._report_reply(agent, min(self._at, as_count(given.get("timestamp")) / 1000 or self._at))

    def _hook_end(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        """Tower takes some of these hooks for a prompt. If a dialog does follow, its own record says so."""
        asking = self._asking_by_hook.pop(text_at(data, "hookInvocationId"), None)
        return [ev.QuestionAnswered(asking, self._at)] if asking else []

    # Children

    def _child_started(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        if agent.id == self._about.thread:
            return []
        parent = self._agents.get(text_at(data, "parentId") or self._about.thread) or _Agent(self._about.thread)
        stand_in, born = parent.spawns.pop(text_at(data, "toolCallId"), (None, self._at))
        self._agents[agent.id] = agent
        agent.runs_within = None if text_at(data, "executionMode") == "background" else parent.id
        described = ev.ThreadDescribed(
            agent.id,
            born,
            self._about.runtime,
            parent.id,
            line(text_at(data, "agentDisplayName", "agentName"), 80),
            cwd=self._cwd or None,
            model=text_at(data, "model") or None,
            spawn_call=stand_in,
            woken_by_children=True,
            branch=self._about.branch,
            likely_provider=parent.served_by[0],
        )
        return [described]

    def _child_completed(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        """A child that finishes has ended with its last reply, so one that is still at work here was stopped."""
        if agent.id == self._about.thread or agent.has_ended:
            return []
        events = self._abort(agent, data)
        # The children that it was waiting for are stopped with it, and Copilot does not always log that.
        for child in self._agents.values():
            if child.runs_within == agent.id:
                events += self._child_completed(child, data)
        return events

    def _child_failed(self, agent: _Agent, data: dict[str, Any]) -> list[ev.Event]:
        if agent.id == self._about.thread:
            return []
        error = prose(text_at(data, "error"))
        return self._end(agent, ev.TurnEnded(agent.id, self._at, "failed", line(error), "", error, classify(error)))
