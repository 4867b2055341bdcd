// Tower's plugin for DeepSeek Harness.
import { randomUUID } from "node:crypto"
import { link } from "./link.mjs"

export function apply(ctx) {
  const host = {
    interrupt: async (id) => {
      const agent = ctx.agents.get(id)
      const parent = agent && ctx.agents.get(link.thread(id).parent)
      // Draining also ends the child's descendants and its background shells. The method's name is not stable.
      const drain = parent && (ctx.subagents.drainChildren ?? ctx.subagents.drainContinuableChildren)
      await (drain ? drain.call(ctx.subagents, parent, [id]) : agent?.cancel({ kind: "user" }))
    },
  }
  const know = (agent) => {
    const { origin, parentSession } = agent.session.header
    // A user's own fork names its origin there too.
    return Object.assign(link.thread(agent.id, host), { parent: origin === "subagent" ? parentSession : undefined })
  }
  const askForModel = (id, { model, provider } = {}, signal, listens) =>
    link.ask(id, { event: "model", model, provider, listens }, signal)

  // This is the one place where a step can be refused without a request being sent.
  ctx.on("agent/pre-step", async ({ agent, signal }, next) => {
    const thread = know(agent)
    const answer = await askForModel(agent.id, agent.options, signal, true)
    if (answer.refusal) return { kind: "reject" }
    thread.granted = true
    const decision = await next()
    if (!answer.note || decision.kind !== "enter") return decision
    const content = [{ type: "text", text: answer.note }]
    return { ...decision, messages: [...decision.messages, { id: randomUUID(), role: "user", content, source: { kind: "user" } }] }
  })

  // Retries and compaction send more requests within one step. Each asks again.
  ctx.on("llm/stream", (options, next) => {
    const id = options.sessionId
    if (!id || options.purpose === "session-title" || !link.thread(id).host) return next()
    return (async function* () {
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
        // The log would tell of a 429 too, but only after the slot had gone to the next thread to get one.
        link.tell(id, { event: "returned", error: failure && [failure.status, failure.code, failure.message].join(" ") })
      }
    })()
  })

  ctx.on("tools/pre-execute", async (exec, next) => {
    if (!exec.agent) return next()
    know(exec.agent)
    const fields = { event: "tool", call: exec.callId, tool: exec.name, input: exec.arguments, cwd: exec.agent.session.header.cwd }
    const answer = await link.ask(exec.agent.id, fields, exec.signal)
    return answer.refusal ? { kind: "deny", reason: answer.refusal } : next()
  })

  // The log tells of a call's end up to half a second later, and until then its files stay reserved.
  ctx.on("tools/execute", async (exec, next) => {
    try {
      return await next()
    } finally {
      if (exec.agent) link.tell(exec.agent.id, { event: "toolEnded", call: exec.callId })
    }
  })

  ctx.on("agent/status", ({ agent, status }) => {
    know(agent)
    if (status === "idle") link.tell(agent.id, { event: "idle" })
  })

  ctx.effect(() => {
    link.hosts.add(host)
    ctx.agents.list().forEach(know)
    return () => link.hosts.delete(host)
  })
}
