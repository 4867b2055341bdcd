// This module is tower's plugin for DeepSeek Harness.
//
// It asks the gate before each model request and each tool call, and reports when they end. To what `link.thread`
// knows of a thread it adds `granted`, which says that the gate has granted a request that has not been sent yet.
import { randomUUID } from "node:crypto"
import { childModel, link } from "./link.mjs"
import { answerPrompts } from "./prompts.mjs"

function askForModel(id, { model, provider } = {}, signal, listens) {
  return link.ask(id, { event: "model", model, provider, listens }, signal)
}

/** Gives back the grant of a request that will not be sent. */
function returnUnusedGrant(id) {
  const thread = link.thread(id)
  if (!thread.granted) return
  thread.granted = false
  link.tell(id, { event: "returned" })
}

function userMessage(text) {
  return { id: randomUUID(), role: "user", content: [{ type: "text", text }], source: { kind: "user" } }
}

function withNote(decision, text) {
  return { ...decision, messages: [...decision.messages, userMessage(text)] }
}

export function apply(ctx) {
  const plugin = {
    interrupt: async (id) => {
      const agent = ctx.agents.get(id)
      const parent = agent && ctx.agents.get(link.thread(id).parent)
      // Draining also ends the child's descendants and its background shells. The method's name is not stable.
      const drain = ctx.subagents.drainChildren ?? ctx.subagents.drainContinuableChildren
      if (parent && drain) await drain.call(ctx.subagents, parent, [id])
      else await agent?.cancel({ kind: "user" })
    },
    tell: async (id, text) => ctx.agents.get(id).steer(userMessage(text)),
    models: async () => {
      const llm = ctx.get("llm")
      const lists = await Promise.all(llm.listProviders().map(({ id }) => llm.listModels(id).catch(() => [])))
      return lists.flat().map(({ provider, id }) => `${provider}/${id}`)
    },
  }
  /** These are the executions of tools that the gate was asked about, and whose end has not been reported. */
  const openCalls = new WeakSet()

  /** Records that this process hosts the agent, and returns what is known of its thread. */
  function register(agent) {
    const { origin, parentSession } = agent.session.header
    const thread = link.thread(agent.id, plugin)
    // A user's own fork names its origin as its parent too, but it is a new root.
    thread.parent = origin === "subagent" ? parentSession : undefined
    return thread
  }

  function endCall(exec) {
    if (openCalls.delete(exec)) link.tell(exec.agent.id, { event: "toolEnded", call: exec.callId })
  }

  async function* gatedStream(id, options, next) {
    const thread = link.thread(id)
    const answer = thread.granted ? {} : await askForModel(id, options, options.signal, false)
    thread.granted = false
    if (answer.refusal) ctx.agents.get(id)?.cancel({ kind: "user" })
    let failure
    try {
      for await (const chunk of next()) {
        if (chunk?.type === "finish") failure = chunk.reason?.failure
        yield chunk
      }
    } finally {
      // The log would tell of a 429 too, but only after the slot had gone to the next thread, which would get one too.
      const error = failure && [failure.status, failure.code, failure.message].join(" ")
      link.tell(id, { event: "returned", error })
    }
  }

  // This is the one place where a step can be refused without a request being sent.
  ctx.on("agent/pre-step", async ({ agent, signal }, next) => {
    const thread = register(agent)
    const route = (await childModel(agent.id)) ?? agent.options
    const answer = await askForModel(agent.id, route, signal, true)
    if (answer.refusal) return { kind: "reject" }
    thread.granted = !answer.cancelled
    let decision
    try {
      decision = await next()
    } finally {
      // A later plugin may reject the step, or throw.
      if (decision?.kind !== "enter") returnUnusedGrant(agent.id)
    }
    return answer.note && decision.kind === "enter" ? withNote(decision, answer.note) : decision
  })

  ctx.on("agent/request", async ({ agent }, next) => {
    const config = await next()
    const chosen = await childModel(agent.id)
    if (!chosen || (chosen.model === config.model && chosen.provider === config.provider)) return config
    // The effort was chosen for another model, which may be the only one to have it.
    const { reasoningEffort, ...common } = config
    return { ...common, ...chosen }
  })

  // Retries and compaction send more requests within one step. Each of them asks again.
  ctx.on("llm/stream", (options, next) => {
    const id = options.sessionId
    const isGated = id && options.purpose !== "session-title" && link.thread(id).host
    return isGated ? gatedStream(id, options, next) : next()
  })

  ctx.on("tools/pre-execute", async (exec, next) => {
    if (!exec.agent) return next()
    register(exec.agent)
    openCalls.add(exec)
    const fields = {
      event: "tool",
      call: exec.callId,
      // A call that a `run_code` script makes names that call as its root. Any other call is its own root.
      parentCall: exec.rootCallId === exec.callId ? undefined : exec.rootCallId,
      tool: exec.name,
      input: exec.arguments,
      cwd: exec.agent.session.header.cwd,
    }
    const answer = await link.ask(exec.agent.id, fields, exec.signal)
    return answer.refusal ? { kind: "deny", reason: answer.refusal } : next()
  })

  // The log tells of a call's end up to half a second later, and until then its files would stay reserved.
  ctx.on("tools/execute", async (exec, next) => {
    try {
      return await next()
    } finally {
      endCall(exec)
    }
  })

  // A call that was granted and then denied by another plugin, a guard or the user is never executed.
  ctx.on("tools/result", endCall)

  ctx.on("agent/status", ({ agent, status }) => {
    const thread = register(agent)
    if (status !== "idle") return
    // The end of a turn ends its leases, so a grant that is left over must not let a later request pass.
    thread.granted = false
    link.tell(agent.id, { event: "idle" })
  })

  answerPrompts(ctx)

  ctx.effect(() => {
    link.hosts.add(plugin)
    ctx.agents.list().forEach(register)
    return () => link.hosts.delete(plugin)
  })
}
