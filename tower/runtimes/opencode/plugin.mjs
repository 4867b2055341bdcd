// This module is tower's plugin for OpenCode. Version 1 calls `server`, and version 2 calls `setup`.
//
// It asks the gate before each model request and each tool call, and reports when they end. To what `link.thread`
// knows of a thread it adds these fields:
//
//   step    is the model request that was granted and has not ended: {id, seen, status, hasResponse}.
//           `seen` says that the request has passed a place where its response can be watched.
//   asked   is the time at which the thread last asked for the model.
//   calls   maps the id of each tool call that has not ended to {parentCall, tool, input, askedAt, event, nestedCount}.
//   prompt  is the user's message that the thread last worked on, in version 1.
import { childModel, link } from "./link.mjs"

/** This header ties a request to its step on the way to `fetch`. It is removed before the request is sent. */
const STEP_HEADER = "x-tower-ticket"
const INTERRUPT_TIMEOUT_MS = 2000
const FAILURE_REASON_TIMEOUT_MS = 1000
const SIDE_REQUEST_TIMEOUT_MS = 30_000
/** This tool runs a script, which makes tool calls of its own. */
const CODE_MODE_TOOL = "execute"

/**
 * All copies of the plugin in one process share this state. `steps` maps each value of STEP_HEADER to its step,
 * `killed` maps each thread that tower has stopped to the words for its parent, and `wrapped` says that
 * `fetch` has been wrapped.
 */
const shared = (globalThis[Symbol.for("tower.opencode.state")] ??= { steps: new Map(), killed: new Map(), serial: 0 })

// Both versions use the functions in this part.

/** Throws unless the gate grants the step. A hook that returned would run its tool, even after an abort. */
async function askGate(plugin, id, fields) {
  link.thread(id, plugin)
  const answer = await link.ask(id, fields)
  if (answer.final) {
    // An interrupted thread ends as stopped rather than failed. The interrupt may be waiting for this very hook.
    const interrupted = plugin.interrupt(id, answer.refusal, answer.advice).catch(() => {})
    await Promise.race([interrupted, new Promise((resolve) => setTimeout(resolve, INTERRUPT_TIMEOUT_MS))])
  }
  if (answer.refusal || answer.cancelled) throw new Error(answer.refusal ?? "stopped while tower held it")
}

async function beginRequest(plugin, id, about) {
  const thread = link.thread(id)
  thread.asked = Date.now()
  await askGate(plugin, id, { event: "model", ...about })
  shared.killed.delete(id)
  thread.step = { id, seen: false }
  return thread.step
}

/** Reports that a request is over, unless its thread has moved on to another. */
function endRequest(step, error) {
  const thread = link.thread(step.id)
  if (thread.step !== step) return
  thread.step = undefined
  shared.steps.delete(step.header)
  link.tell(step.id, { event: "returned", error })
}

function noteRetry(id, status, message) {
  const step = link.thread(id).step
  const error = [status ?? step?.status, message].join(" ").trim()
  link.retries.set(id, { error, at: Date.now() })
  if (step) endRequest(step, error)
}

/** Reads a copy of the response to its end and keeps none of it. OpenCode gets the original, untouched. */
async function watchResponse(response, step) {
  step.hasResponse = true
  if (!response.ok) {
    // The slot is kept until OpenCode has said why the request failed, or the next thread would hit the same limit.
    step.status = response.status
    setTimeout(() => endRequest(step), FAILURE_REASON_TIMEOUT_MS).unref?.()
    return
  }
  link.retries.delete(step.id)
  try {
    const reader = response.clone().body?.getReader()
    while (reader) {
      const { done } = await reader.read()
      if (done) break
    }
  } catch {
    // An aborted request has ended too.
  }
  endRequest(step)
}

function openCalls(id) {
  const thread = link.thread(id)
  thread.calls ??= new Map()
  return thread.calls
}

/** Asks the gate for a tool call. `parentCall` is the running call whose script makes this one, if there is one. */
async function beginCall(plugin, id, { call, parentCall, tool, input, event }) {
  const step = link.thread(id).step
  const hidden = Boolean(step && !step.seen)
  openCalls(id).set(call, { parentCall, tool, input, askedAt: Date.now(), event, nestedCount: 0 })
  try {
    await askGate(plugin, id, { event: "tool", call, parentCall, tool, input, hidden })
  } catch (refusal) {
    endCall(id, call)
    throw refusal
  }
}

/** Reports that a call is over. So are the calls nested in it, which have no hook at their end if they fail. */
function endCall(id, call) {
  const calls = openCalls(id)
  for (const [nested, { parentCall }] of calls) {
    if (parentCall === call) endCall(id, nested)
  }
  calls.delete(call)
  link.tell(id, { event: "toolEnded", call })
}

/** Ends a call that failed, or that another plugin refused. No hook runs after those. */
function endFailedCall(id, call, failedAt) {
  const open = openCalls(id).get(call)
  // Events lag behind hooks, and some providers use the same call id again in their next reply.
  if (open && !(open.askedAt > failedAt)) endCall(id, call)
}

/** Reports that a turn is over, which ends whatever was granted in it and never went out. */
function endTurn(id) {
  const thread = link.thread(id)
  link.cancel(id)
  shared.steps.delete(thread.step?.header)
  thread.step = undefined
  for (const [call, { parentCall }] of openCalls(id)) {
    // The log will tell how the other calls ended, but it does not list nested ones.
    if (parentCall) endCall(id, call)
  }
  openCalls(id).clear()
  link.tell(id, { event: "idle" })
}

/** Lists a permission for tower, which allows it at once if the operator has approved this call at the gate. */
async function addPermissionQuestion(id, thread, call, action, reply) {
  const prompts = [{ text: `approve \`${action}\`?`, options: ["once", "always", "reject"], free: false }]
  const answer = ({ answers, reason }) => reply(answers[0], reason || undefined)
  const open = openCalls(thread).get(call)
  link.questions.set(id, { thread, call, prompts, answer })
  if (!open) return
  const earlier = await link.ask(thread, { event: "prompt", call, tool: open.tool, input: open.input })
  if (!earlier.answers || !link.questions.delete(id)) return
  await answer(earlier).catch(() => {})
}

function promptsOf(questions) {
  return questions.map(({ question, options, multiple }) => ({
    text: question,
    options: options.map((option) => option.label),
    descriptions: options.map((option) => option.description ?? ""),
    multiple: Boolean(multiple),
    free: true,
  }))
}

/** Returns a list for each prompt, with the options that were picked or else the operator's own text. */
function answerLists({ answers, picked }) {
  return answers.map((text, index) => (picked?.[index]?.length ? picked[index] : [text]))
}

/**
 * Returns a note for the parent's model if the text names a child that tower has killed, and otherwise "".
 * OpenCode tells that model only that a task was cancelled, and it would start another.
 */
function killNoteFor(text) {
  const child = [...shared.killed.keys()].find((id) => text.includes(id))
  return child ? shared.killed.get(child) : ""
}

function noteKill(id, reason, advice) {
  const note = `This sub-agent was ${reason}. Its work is unfinished. ${advice || "Do not restart or replace it."}`
  shared.killed.set(id, `\n\n${note}`)
}

// Only version 1 uses the functions in this part.

/** Wraps the global `fetch`, because no hook marks the end of a request. Every provider's own `fetch` calls it. */
function wrapFetch() {
  if (shared.wrapped) return
  shared.wrapped = true
  const original = globalThis.fetch
  const wrapper = function (input, init) {
    let headers
    try {
      headers = new Headers(init?.headers ?? input?.headers)
    } catch {
      // Bad headers are for fetch itself to refuse.
    }
    if (!headers?.has(STEP_HEADER)) return original.apply(this, arguments)
    const step = shared.steps.get(headers.get(STEP_HEADER))
    shared.steps.delete(headers.get(STEP_HEADER))
    headers.delete(STEP_HEADER)
    const pending = original.call(this, input, { ...init, headers })
    if (step) {
      step.seen = true
      pending.then(
        (response) => watchResponse(response, step),
        () => endRequest(step),
      )
    }
    return pending
  }
  globalThis.fetch = Object.assign(wrapper, original)
}

function addKillNotesToParts(messages) {
  if (shared.killed.size === 0) return
  for (const { state } of messages.flatMap((message) => message.parts)) {
    const field = state?.status === "error" ? "error" : "output"
    const note = killNoteFor(String(state?.metadata?.sessionId))
    if (note && typeof state[field] === "string" && !state[field].endsWith(note)) state[field] += note
  }
}

function handleEventOfVersion1(plugin, post, { type, properties }) {
  const { id, sessionID } = properties ?? {}
  switch (type) {
    case "session.created":
      link.thread(properties.info.id, plugin).parent = properties.info.parentID
      break
    case "session.status":
      link.thread(sessionID, plugin)
      if (properties.status.type === "retry") noteRetry(sessionID, undefined, properties.status.message)
      if (properties.status.type === "idle") endTurn(sessionID)
      break
    case "message.part.updated": {
      const { part } = properties
      if (part.state?.status === "error") endFailedCall(part.sessionID, part.callID, part.state.time?.end)
      break
    }
    case "permission.asked": {
      const action = `${properties.permission} ${properties.patterns.join(" ")}`
      const reply = (choice, message) => post(`/permission/${id}/reply`, { reply: choice, message })
      addPermissionQuestion(id, sessionID, properties.tool?.callID, action, reply)
      break
    }
    case "question.asked":
      link.questions.set(id, {
        thread: sessionID,
        call: properties.tool?.callID,
        prompts: promptsOf(properties.questions),
        answer: (given) => post(`/question/${id}/reply`, { answers: answerLists(given) }),
      })
      break
    case "permission.replied":
    case "question.replied":
    case "question.rejected":
      link.questions.delete(properties.requestID)
  }
}

async function lastPrompt(client, id) {
  const { data } = await client.session.messages({ path: { id } })
  return data.findLast(({ info }) => info.role === "user").info
}

/** Version 1 makes one client for each project, and gives the same one to all of that project's plugins. */
const servedClients = new WeakSet()

async function server({ client }) {
  // With OPENCODE_CONFIG_DIR set, version 1 loads the plugins of two folders, and both may be attached.
  if (servedClients.has(client)) return {}
  servedClients.add(client)
  const post = async (url, body) => {
    const { error } = await client._client.post({ url, body })
    if (error) throw new Error(JSON.stringify(error))
  }
  const plugin = {
    interrupt: async (id, reason, advice) => {
      noteKill(id, reason, advice)
      await client.session.abort({ path: { id } })
      link.cancel(id)
    },
    tell: async (id, text) => {
      // A prompt joins the turn under way, or starts one. Without these settings it would switch the session's agent.
      const { agent, model, variant, tools, system } = link.thread(id).prompt ?? (await lastPrompt(client, id))
      const settings = { agent, model, variant: variant ?? model.variant, tools, system }
      await post(`/session/${id}/prompt_async`, { ...settings, parts: [{ type: "text", text }] })
    },
    models: async () => {
      const { data } = await client.config.providers()
      return data.providers.flatMap(({ id, models }) => Object.keys(models).map((model) => `${id}/${model}`))
    },
    show: (message, seconds) => post("/tui/show-toast", { message, variant: "warning", duration: 1000 * seconds }),
  }
  link.hosts.add(plugin)
  wrapFetch()
  return {
    "chat.message": async ({ sessionID }, { message }) => {
      const chosen = await childModel(sessionID)
      if (chosen) message.model = { providerID: chosen.provider, modelID: chosen.model }
    },
    "chat.params": async ({ sessionID, agent, model, message }) => {
      if (agent === "title") return
      if (agent !== "compaction") link.thread(sessionID).prompt = message
      const about = { model: model?.id, provider: model?.providerID, window: model?.limit?.context }
      await beginRequest(plugin, sessionID, about)
    },
    "chat.headers": async ({ sessionID, agent }, output) => {
      const { step } = link.thread(sessionID)
      if (agent === "title" || !step) return
      shared.serial += 1
      step.header = String(shared.serial)
      shared.steps.set(step.header, step)
      output.headers[STEP_HEADER] = step.header
    },
    "experimental.chat.messages.transform": async (_, { messages }) => addKillNotesToParts(messages),
    "tool.execute.before": async ({ sessionID, callID, tool }, { args }) => {
      // The id of a nested call is that of its parent, a slash and a number.
      const prefix = /^(.+)\/\d+$/.exec(callID)?.[1]
      const parentCall = openCalls(sessionID).has(prefix) ? prefix : undefined
      await beginCall(plugin, sessionID, { call: callID, parentCall, tool, input: args })
    },
    "tool.execute.after": async ({ sessionID, callID }) => endCall(sessionID, callID),
    "shell.env": async ({ sessionID }, output) => {
      // Tower finds a thread's commands by this variable, which version 2 sets by itself.
      if (sessionID) output.env.OPENCODE_SESSION_ID = sessionID
    },
    event: async ({ event }) => handleEventOfVersion1(plugin, post, event),
  }
}

// Only version 2 uses the functions in this part.

/** Lets tower answer the question tool. A plugin cannot fill in a form, so the form races against tower's answer. */
function answerable(execute) {
  return async (input, context) => {
    const id = `${context.sessionID}/${context.id}`
    const form = new AbortController()
    const signal = context.signal ? AbortSignal.any([context.signal, form.signal]) : form.signal
    const fromTower = new Promise((resolve) => {
      const answer = (given) => {
        const pairs = input.questions.map(({ question }, index) => `"${question}" = "${given.answers[index]}"`)
        const chosen = { answers: answerLists(given) }
        resolve({ output: chosen, metadata: chosen, content: `The user answered: ${pairs.join(", ")}` })
      }
      const prompts = promptsOf(input.questions)
      link.questions.set(id, { thread: context.sessionID, call: context.id, prompts, answer })
    })
    try {
      return await Promise.race([execute(input, { ...context, signal }), fromTower])
    } finally {
      link.questions.delete(id)
      form.abort()
    }
  }
}

/** Asks the gate for a call. A nested call arrives with the id of its parent, so it is given one of its own. */
function beginCallOfVersion2(plugin, event) {
  const { sessionID, id, tool, input } = event
  const parent = openCalls(sessionID).get(id)
  const isNested = parent?.event?.tool === CODE_MODE_TOOL && parent.event.messageID === event.messageID
  if (!isNested || tool === CODE_MODE_TOOL) return beginCall(plugin, sessionID, { call: id, tool, input, event })
  parent.nestedCount += 1
  return beginCall(plugin, sessionID, { call: `${id}/${parent.nestedCount}`, parentCall: id, tool, input, event })
}

/** Ends a call. Nested calls that run at the same time can be told apart only by their tool and input. */
function endCallOfVersion2({ sessionID, id, tool, input }) {
  const nested = [...openCalls(sessionID)].filter(([, open]) => open.parentCall === id && open.event.tool === tool)
  const match = nested.find(([, open]) => open.event.input === input) ?? nested[0]
  endCall(sessionID, match ? match[0] : id)
}

function handleEventOfVersion2(ctx, { type, data, created }) {
  const { id, sessionID } = data ?? {}
  const thread = link.thread(sessionID)
  // Events lag behind hooks. The end of one turn or request must not end a later one.
  const isCurrent = !(thread.asked > created)
  switch (type) {
    case "session.created":
      thread.parent = data.parentID
      break
    case "session.execution.succeeded":
    case "session.execution.failed":
    case "session.execution.interrupted":
      if (isCurrent) endTurn(sessionID)
      break
    case "session.step.streamed":
      // Over a WebSocket there is no response to watch.
      if (isCurrent && thread.step && !thread.step.seen) endRequest(thread.step)
      break
    case "session.tool.failed":
      endFailedCall(sessionID, id, created)
      break
    case "permission.asked": {
      const action = `${data.action} ${data.resources.join(" ")}`
      const reply = (decision, message) => ctx.permission.reply({ sessionID, requestID: id, decision, message })
      addPermissionQuestion(id, sessionID, data.source?.id, action, reply)
      break
    }
    case "permission.replied":
      link.questions.delete(data.requestID)
  }
}

async function followEvents(ctx, signal) {
  for await (const event of ctx.event.subscribe({ signal })) handleEventOfVersion2(ctx, event)
}

function withKillNote(message, note) {
  const content = message.content.map((part) => {
    const value = typeof part.result?.value === "string" ? part.result.value : JSON.stringify(part.result?.value)
    return killNoteFor(value ?? "") ? { ...part, result: { ...part.result, value: value + note } } : part
  })
  return Object.assign(Object.create(Object.getPrototypeOf(message)), message, { content })
}

function addKillNotesToMessages(messages) {
  if (shared.killed.size === 0) return
  for (const [index, message] of messages.entries()) {
    const note = message.role === "tool" && killNoteFor(JSON.stringify(message.content))
    if (note) messages[index] = withKillNote(message, note)
  }
}

/** Gives a child the model that an order names, before its first request. */
async function switchToChildModel(ctx, sessionID) {
  const thread = link.thread(sessionID)
  if (thread.asked) return
  // The event that names the parent may not have come yet.
  thread.parent ??= (await ctx.session.get({ sessionID })).parentID
  const chosen = await childModel(sessionID)
  if (chosen) await ctx.session.switchModel({ sessionID, model: { providerID: chosen.provider, id: chosen.model } })
}

async function setup(ctx) {
  // Version 1 calls this too, after `server`.
  if (!ctx.session?.hook || !ctx.tool?.hook || shared.wrapped) return
  const plugin = {
    folder: ctx.location?.directory,
    interrupt: async (sessionID, reason, advice) => {
      noteKill(sessionID, reason, advice)
      await ctx.session.interrupt({ sessionID })
      link.cancel(sessionID)
    },
    tell: (sessionID, text) => ctx.session.prompt({ sessionID, text, delivery: "steer" }),
    models: async () => {
      const { data } = await ctx.model.list()
      return data.map(({ providerID, id }) => `${providerID}/${id}`)
    },
  }
  const stepOf = ({ sessionID, kind }) => (kind === "title" ? undefined : link.thread(sessionID).step)
  await ctx.session.hook("prompt", ({ sessionID }) => switchToChildModel(ctx, sessionID).catch(() => {}))
  await ctx.session.hook("model.request", async ({ sessionID, kind, model }) => {
    if (kind === "title") return
    const step = await beginRequest(plugin, sessionID, { model: model?.id, provider: model?.providerID })
    if (kind !== "generate") return
    // This request belongs to no turn, so no event would report that it never went out.
    const giveUp = () => {
      if (!step.hasResponse) endRequest(step)
    }
    setTimeout(giveUp, SIDE_REQUEST_TIMEOUT_MS).unref?.()
  })
  await ctx.session.hook("http.request", (event) => {
    const step = stepOf(event)
    if (step) step.seen = true
  })
  await ctx.session.hook("http.response", (event) => {
    const step = stepOf(event)
    // This is not awaited, since OpenCode reads the response only after the hook has returned.
    if (step) watchResponse(event.response, step)
  })
  await ctx.session.hook("retry", ({ sessionID, kind, error }) => {
    if (kind !== "title") noteRetry(sessionID, error?.status, error?.message)
  })
  await ctx.session.hook("context", ({ messages }) => addKillNotesToMessages(messages))
  await ctx.tool.hook("execute.before", (event) => beginCallOfVersion2(plugin, event))
  await ctx.tool.hook("execute.after", endCallOfVersion2)
  await ctx.tool.transform((tools) => {
    if (!tools.get("question")) return
    tools.update("question", (tool) => {
      tool.execute = answerable(tool.execute)
    })
  })
  const unloaded = new AbortController()
  followEvents(ctx, unloaded.signal).catch(() => {})
  link.hosts.add(plugin)
  return () => {
    link.hosts.delete(plugin)
    unloaded.abort()
  }
}

export default { id: "tower", server, setup }
