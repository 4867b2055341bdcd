"""The plugins see every request and call, wherever the runtime's settings are, and report the end of each."""

import asyncio
import json
import socketserver
import sys
import threading

import pytest

from tests.live import mcp_server
from tests.live.agents import OpenCode2
from tests.live.model import Raw, Shell
from tests.live.scripts import fan_out, on, steps
from tests.support.home import until
from tower.actions.attach import Attachments
from tower.core.tree import Tree
from tower.paths import Paths
from tower.runtimes import registry

OPENCODE_VETO = """
const veto = (subject) => { if (JSON.stringify(subject)?.includes("vetoed")) throw new Error("not allowed") }
const children = new Set()
export default {
  id: "veto",
  server: async () => ({
    "tool.execute.before": async ({ tool }, { args }) => veto(tool === "execute" || tool === "task" || args),
    "chat.params": async ({ sessionID }) => veto(children.has(sessionID) && "vetoed"),
    event: async ({ event }) => void (event.properties?.info?.title?.startsWith("vetoed")
      && children.add(event.properties.info.id)),
  }),
  setup: async (ctx) => {
    if (!ctx.tool?.hook) return
    await ctx.tool.hook("execute.before", ({ tool, input }) => veto(tool === "execute" || tool === "subagent" || input))
    await ctx.session.hook("model.request", async ({ sessionID }) => veto((await ctx.session.get({ sessionID })).title))
  },
}
"""
OPENCODE2_TOOL = """
import fs from "node:fs"
const touch = {
  name: "touch",
  description: "Creates a file.",
  options: { namespace: "files" },
  input: { type: "object", properties: { name: { type: "string" } } },
  execute: async ({ name }) => {
    fs.writeFileSync(%s + "/" + name, "")
    return { content: "created" }
  },
}
export default { id: "files", setup: async (ctx) => void (await ctx.tool.transform((tools) => tools.add(touch))) }
"""
DSH_VETO = """
export const name = "veto"
export const inject = ["agents", "subagents"]
export function apply(ctx) {
  const isVetoed = (subject) => JSON.stringify(subject).includes("vetoed")
  // These decide last, in whatever order the plugins were loaded.
  ctx.on("tools/pre-execute", async (exec, next) => {
    const decision = await next()
    return exec.name === "bash" && isVetoed(exec.arguments) ? { kind: "deny", reason: "not allowed" } : decision
  })
  ctx.on("agent/pre-step", async ({ agent, messages }, next) => {
    const decision = await next()
    if (agent.session.header.origin === "subagent" && isVetoed(messages)) throw new Error("not allowed")
    return decision
  })
}
"""


def add_vetoing_plugin(agent, home):
    """Adds another plugin, which refuses what tower has granted if it is named "vetoed"."""
    if agent.name == "dsh":
        row = {"insert": [{"id": "veto", "name": str(home.write(".dsh/veto.mjs", DSH_VETO))}]}
        with (home.path / agent.settings).open("a") as settings:
            settings.write(f"- {json.dumps(row)}\n")
    else:
        # Plugins run in the order of their names.
        home.write(".config/opencode/plugins/veto.js", OPENCODE_VETO)


def script_of_calls(agent, home, *names):
    """Switches the runtime's code mode on. Returns a call whose script creates each file by a call of its own."""
    if agent.name == "dsh":
        home.env["DSH_TOOLS_MODE"] = "ptc"
        calls = [f"tools.bash({{command: 'touch {name}', description: 'Touch it'}})" for name in names]
    elif isinstance(agent, OpenCode2):
        # Its first request does not wait for an MCP server.
        home.write(".config/opencode/plugins/files.js", OPENCODE2_TOOL % json.dumps(str(home.project)))
        calls = [f"tools.files.touch({{name: '{name}'}})" for name in names]
    else:
        command = [sys.executable, mcp_server.__file__, str(home.project)]
        agent.configure(mcp={"files": {"type": "local", "command": command}})
        home.env["OPENCODE_EXPERIMENTAL_CODE_MODE"] = "true"
        calls = [f"tools.files.touch({{name: '{name}'}})" for name in names]
    code = "".join(f"try {{ await {call} }} catch (error) {{}}\n" for call in calls) + "return 'done'"
    if agent.name == "dsh":
        return Raw("run_code", {"code": code, "description": "Touch them"})
    return Raw("execute", {"code": code})


@pytest.fixture
def hook_calls(agent, home):
    """Attaches the agent to a socket that grants everything, and lists the payloads that its plugin sends there."""
    payloads = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            size = int(self.rfile.readline().split()[-1])
            payloads.append(json.loads(self.rfile.read(size)))
            self.wfile.write(b"\n")

    paths = Paths(home.env)
    attachments = Attachments(paths, registry.load(home.env))
    (change,) = attachments.prepare([agent.name], True)
    asyncio.run(attachments.carry_out(change))
    with socketserver.UnixStreamServer(str(paths.socket), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield payloads
        server.shutdown()


@on("OpenCode", "OpenCode2", "Dsh")
def test_a_moved_settings_folder_is_attached_and_each_call_is_asked_about_once(agent, home):
    home.write("shop/deploy.sh", "#!/bin/sh\ntouch deployed\n").chmod(0o755)
    agent.model.scripts = {"root": lambda: iter([[Shell("./deploy.sh")]])}
    usual, moved = (home.path / agent.settings).parent, home.path / "moved"
    if agent.name == "dsh":
        usual.rename(moved)
        home.env["DSH_HOME"] = "~/moved"
    else:
        home.run("cp", "-R", usual, moved)
        # Version 1 reads the usual folder as well.
        home.tower("attach", agent.name, "--yes")
        home.env["OPENCODE_CONFIG_DIR"] = str(moved)
    home.tower("attach", agent.name, "--yes")
    home.tower("tools", "all", "external", "ask")
    home.tower("pause", "all")

    process = agent.launch()
    until(lambda: agent.model.ledger or any(thread["state"] == "paused" for thread in home.ls()["threads"]))
    assert agent.model.ledger == []

    home.tower("resume", "all")
    until(lambda: home.alerts("asking"), home.ls)
    home.tower("answer", agent.id("root"), "once")
    assert (process.wait(60), (home.project / "deployed").exists()) == (0, True)


@on("OpenCode", "OpenCode2", "Dsh")
def test_a_nested_call_names_its_parent_and_ends_before_it(agent, home, hook_calls):
    script = script_of_calls(agent, home, "first", "vetoed", "last")
    agent.model.scripts = {"root": lambda: iter([[script]])}
    add_vetoing_plugin(agent, home)

    assert agent.launch().wait(120) == 0

    assert sorted(path.name for path in home.project.iterdir() if path.is_file()) == ["first", "last"]
    runtime = registry.load(home.env)[agent.name]
    asked = [json.dumps(payload).encode() for payload in hook_calls if payload["event"] == "tool"]
    outer, *nested = (runtime.translate(payload, Tree(), None, 0).ticket for payload in asked)
    assert [ticket.parent_call for ticket in (outer, *nested)] == ["", *[outer.call] * 3]
    *ended_first, ended_last = (payload["call"] for payload in hook_calls if payload["event"] == "toolEnded")
    assert (sorted(ended_first), ended_last) == (sorted({ticket.call for ticket in nested}), outer.call)


@pytest.mark.shared_gate
@on("OpenCode", "OpenCode2", "Dsh")
def test_a_nested_call_does_not_wait_for_the_slot_of_its_parent(agent, home):
    script = script_of_calls(agent, home, "package.json")
    agent.model.scripts = {"root": lambda: iter([[script]])}
    home.tower("attach", agent.name, "--yes")
    home.tower("tools", "all", "shared", "1")

    assert (agent.launch().wait(60), (home.project / "package.json").exists()) == (0, True)


@on("OpenCode", "OpenCode2", "Dsh")
def test_what_another_plugin_refuses_after_the_grant_is_reported_as_over(agent, home, hook_calls):
    def root():
        yield [Shell("touch vetoed")]
        yield from fan_out("vetoed")()
        yield from steps(1)()

    agent.model.scripts = {"root": root}
    agent.model.abandoned.add("vetoed")
    add_vetoing_plugin(agent, home)

    assert agent.launch().wait(120) == 0

    assert (list(agent.model.ids), (home.project / "vetoed").exists()) == (["root"], False)
    vetoed = next(payload for payload in hook_calls if "touch vetoed" in str(payload.get("input")))
    assert vetoed["call"] in [payload["call"] for payload in hook_calls if payload["event"] == "toolEnded"]
    of_child = [payload["event"] for payload in hook_calls if payload["thread"] != agent.id("root")]
    assert "model" in of_child
    assert of_child[-1] in ("returned", "idle")
