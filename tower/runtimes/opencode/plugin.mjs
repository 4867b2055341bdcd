// Tower's plugin for OpenCode. Version 1 calls `server`, and version 2 calls `setup`.
import { link } from "./link.mjs"

const TICKET = "x-tower-ticket"
const shared = (globalThis[Symbol.for("tower.opencode.state")] ??= { steps: new Map(), killed: new Map(), serial: 0 })

// What both versions share

/** Throws unless the step may go ahead. A hook that returned would run its tool, even after an abort. */
async function gate(host, id, fields) {
  const thread = link.thread(id, host)
  if (fields.event === "model") thread.asked = Date.now()
  const answer = await link.ask(id, fields)
  if (answer.final) {
    // Interrupted, the thread ends as stopped rather than failed. It may be waiting for this very hook to return.
    await Promise.race([host.interrupt(id, answer.refusal).catch(() => {}), new Promise((go) => setTimeout(go, 2000))])
  }
  if (answer.refusal || answer.cancelled) throw new Error(answer.refusal ?? "stopped while tower held it")
  if (fields.event === "model") {
    shared.killed.delete(id)
    return (thread.step = { id, seen: false })
  }
}

function returned(step, error) {
  const thread = link.thread(step.id)
  if (thread.step !== step) return
  thread.step = undefined
  link.tell(step.id, { event: "returned", error })
}

function retrying(id, status, message) {
  const step = link.thread(id).step
  const error = [status ?? step?.status, message].join(" ").trim()
  link.retries.set(id, { error, at: Date.now() })
  if (step) returned(step, error)
}

/** Reads a copy of the response to its end and keeps none of it. OpenCode gets the original, untouched. */
async function watch(response, step) {
  // After a failure the slot is kept until OpenCode has said why, or the next thread would run into the same limit.
  if (!response.ok) return void setTimeout(returned, 1000, Object.assign(step, { status: response.status })).unref?.()
  try {
    link.retries.delete(step.id)
    const reader = response.clone().body?.getReader()
    while (reader && !(await reader.read()).done);
  } catch {
    // An aborted request has ended too.
  }
  returned(step)
}

function beforeTool(host, id, call, tool, input) {
  const step = link.thread(id).step
  return gate(host, id, { event: "tool", call, tool, input, hidden: Boolean(step && !step.seen) })
}

function idle(id) {
  link.cancel(id)
  link.thread(id).step = undefined
  link.tell(id, { event: "idle" })
}

function permission(id, thread, call, what, reply) {
  const prompts = [{ text: `approve \`${what}\`?`, options: ["once", "always", "reject"], free: false }]
  link.questions.set(id, { thread, call, prompts, answer: ([choice]) => reply(choice) })
}

function prompts(questions) {
  return questions.map(({ question, options }) => ({ text: question, options: options.map((o) => o.label), free: true }))
}

/** The parent's model is told only that a task was cancelled, and would start another. */
function noteFor(text) {
  const child = [...shared.killed.keys()].find((id) => text.includes(id))
  return child ? `\n\nThis sub-agent was ${shared.killed.get(child)}. Its work is unfinished. Do not restart or replace it.` : ""
}

// Version 1

/** No hook marks the end of a model request. Every provider's own `fetch` ends up calling this one. */
function wrapFetch() {
  if (shared.wrapped) return
  shared.wrapped = true
  const inner = globalThis.fetch
  const wrapper = function (input, init) {
    let step, headers
    try {
      headers = new Headers(init?.headers ?? input?.headers)
      step = shared.steps.get(headers.get(TICKET))
    } catch {
      // Bad headers are for fetch itself to refuse.
    }
    if (!headers?.has(TICKET)) return inner.apply(this, arguments)
    shared.steps.delete(headers.get(TICKET))
    headers.delete(TICKET)
    const pending = inner.call(this, input, { ...init, headers })
    if (step) {
      step.seen = true
      pending.then((response) => void watch(response, step), () => returned(step))
    }
    return pending
  }
  globalThis.fetch = Object.assign(wrapper, inner)
}

async function server({ client }) {
  const post = async (url, body) => {
    const { error } = await client._client.post({ url, body })
    if (error) throw new Error(JSON.stringify(error))
  }
  const host = {
    interrupt: async (id, reason) => {
      shared.killed.set(id, reason)
      await client.session.abort({ path: { id } })
      link.cancel(id)
    },
  }
  link.hosts.add(host)
  wrapFetch()
  return {
    "chat.params": async ({ sessionID, agent, model }) => {
      if (agent === "title") return
      const about = { model: model?.id, provider: model?.providerID, window: model?.limit?.context }
      await gate(host, sessionID, { event: "model", ...about })
    },
    "chat.headers": async ({ sessionID, agent }, output) => {
      const step = agent !== "title" && link.thread(sessionID).step
      if (step) shared.steps.set((output.headers[TICKET] = String(++shared.serial)), step)
    },
    "experimental.chat.messages.transform": async (_, { messages }) => {
      for (const { state } of shared.killed.size ? messages.flatMap((message) => message.parts) : []) {
        const field = state?.status === "error" ? "error" : "output"
        const note = noteFor(String(state?.metadata?.sessionId))
        if (note && typeof state[field] === "string" && !state[field].endsWith(note)) state[field] += note
      }
    },
    "tool.execute.before": ({ sessionID, callID, tool }, { args }) => beforeTool(host, sessionID, callID, tool, args),
    "tool.execute.after": async ({ sessionID, callID }) => void link.tell(sessionID, { event: "toolEnded", call: callID }),
    "shell.env": async ({ sessionID }, output) => void (sessionID && (output.env.OPENCODE_SESSION_ID = sessionID)),
    event: async ({ event: { type, properties: about } }) => {
      switch (type) {
        case "session.created":
          return void (link.thread(about.info.id, host).parent = about.info.parentID)
        case "session.status":
          link.thread(about.sessionID, host)
          if (about.status.type === "retry") retrying(about.sessionID, undefined, about.status.message)
          return about.status.type === "idle" ? idle(about.sessionID) : undefined
        case "permission.asked":
          return permission(about.id, about.sessionID, about.tool?.callID, `${about.permission} ${about.patterns.join(" ")}`,
            (reply) => post(`/permission/${about.id}/reply`, { reply }))
        case "question.asked":
          return void link.questions.set(about.id, {
            thread: about.sessionID,
            call: about.tool?.callID,
            prompts: prompts(about.questions),
            answer: (answers) => post(`/question/${about.id}/reply`, { answers: answers.map((answer) => [answer]) }),
          })
        case "permission.replied":
        case "question.replied":
        case "question.rejected":
          return void link.questions.delete(about.requestID)
      }
    },
  }
}

// Version 2

/** A plugin cannot fill in a form, so the question tool races its form against an answer from tower. */
function answerable(execute) {
  return async (input, context) => {
    const id = `${context.sessionID}/${context.id}`
    const form = new AbortController()
    const signal = context.signal ? AbortSignal.any([context.signal, form.signal]) : form.signal
    const fromTower = new Promise((resolve) => {
      const answer = (answers) => {
        const said = input.questions.map(({ question }, index) => `"${question}" = "${answers[index]}"`).join(", ")
        const chosen = { answers: answers.map((answer) => [answer]) }
        resolve({ output: chosen, metadata: chosen, content: `The user answered: ${said}` })
      }
      link.questions.set(id, { thread: context.sessionID, call: context.id, prompts: prompts(input.questions), answer })
    })
    try {
      return await Promise.race([execute(input, { ...context, signal }), fromTower])
    } finally {
      link.questions.delete(id)
      form.abort()
    }
  }
}

async function follow(ctx, signal) {
  for await (const { type, data, created } of ctx.event.subscribe({ signal })) {
    if (type === "session.created") link.thread(data.sessionID).parent = data.parentID
    // Events lag behind hooks. The end of one turn must not cancel a step of the next.
    const isCurrent = !(link.thread(data?.sessionID).asked > created)
    if (/^session\.execution\.(succeeded|failed|interrupted)$/.test(type) && isCurrent) idle(data.sessionID)
    if (type === "permission.replied") link.questions.delete(data.requestID)
    if (type === "permission.asked") {
      permission(data.id, data.sessionID, data.source?.id, `${data.action} ${data.resources.join(" ")}`,
        (decision) => ctx.permission.reply({ sessionID: data.sessionID, requestID: data.id, decision }))
    }
    // Over a WebSocket there is no response to watch.
    const step = type === "session.step.streamed" && isCurrent && link.thread(data.sessionID).step
    if (step && !step.seen) returned(step)
  }
}

async function setup(ctx) {
  // Version 1 calls this too, after `server`.
  if (!ctx.session?.hook || !ctx.tool?.hook || shared.wrapped) return
  const host = {
    folder: ctx.location?.directory,
    interrupt: async (sessionID, reason) => {
      shared.killed.set(sessionID, reason)
      await ctx.session.interrupt({ sessionID })
      link.cancel(sessionID)
    },
  }
  const stepOf = ({ sessionID, kind }) => kind !== "title" && link.thread(sessionID).step
  await ctx.session.hook("model.request", async ({ sessionID, kind, model }) => {
    if (kind !== "title") await gate(host, sessionID, { event: "model", model: model?.id, provider: model?.providerID })
  })
  await ctx.session.hook("http.request", (event) => void (stepOf(event) && (stepOf(event).seen = true)))
  await ctx.session.hook("http.response", (event) => void (stepOf(event) && watch(event.response, stepOf(event))))
  await ctx.session.hook("retry", ({ sessionID, kind, error }) => {
    if (kind !== "title") retrying(sessionID, error?.status, error?.message)
  })
  await ctx.session.hook("context", ({ messages }) => {
    for (const [index, message] of shared.killed.size ? messages.entries() : []) {
      const note = message.role === "tool" && noteFor(JSON.stringify(message.content))
      if (note) messages[index] = withNote(message, note)
    }
  })
  await ctx.tool.hook("execute.before", ({ sessionID, id, tool, input }) => beforeTool(host, sessionID, id, tool, input))
  await ctx.tool.hook("execute.after", ({ sessionID, id }) => void link.tell(sessionID, { event: "toolEnded", call: id }))
  await ctx.tool.transform((tools) => {
    if (tools.get("question")) tools.update("question", (tool) => void (tool.execute = answerable(tool.execute)))
  })
  const unloaded = new AbortController()
  follow(ctx, unloaded.signal).catch(() => {})
  link.hosts.add(host)
  return () => {
    link.hosts.delete(host)
    unloaded.abort()
  }
}

function withNote(message, note) {
  const noted = (part) => {
    const value = typeof part.result?.value === "string" ? part.result.value : JSON.stringify(part.result?.value)
    return noteFor(value ?? "") ? { ...part, result: { ...part.result, value: value + note } } : part
  }
  return Object.assign(Object.create(Object.getPrototypeOf(message)), message, { content: message.content.map(noted) })
}

export default { id: "tower", server, setup }
