// This is tower's extension for Copilot CLI, which runs one copy of it for each session, in a process of its own.
// Command hooks do the gating. The extension does what no hook can: it cancels a thread at once, starts the turn of an
// idle session, answers a question, and shows a hold in the pane. It asks for none of the rights that need consent.
import { link } from "./link.mjs"

/** Returns the options of one field of a form, as a map from each label to its value. */
function optionsOf(field) {
  const choice = field.items ?? field
  if (field.type === "boolean") return new Map([["yes", true], ["no", false]])
  const titled = choice.oneOf ?? choice.anyOf
  if (titled) return new Map(titled.map((option) => [option.title ?? option.const, option.const]))
  return new Map((choice.enum ?? []).map((value, place) => [choice.enumNames?.[place] ?? value, value]))
}

function valueOf(field, answer, picked) {
  const chosen = picked.map((label) => optionsOf(field).get(label))
  if (field.type === "array") return chosen.length ? chosen : [answer]
  if (chosen.length) return chosen[0]
  const isNumber = ["number", "integer"].includes(field.type) && Number.isFinite(Number(answer))
  return isNumber ? Number(answer) : answer
}

/** Lists the form of the `ask_user` tool as a question, with one prompt for each field. */
function listQuestion(session, thread, { requestId, toolCallId, message, requestedSchema }) {
  const fields = Object.entries(requestedSchema?.properties ?? {})
  const prompts = fields.map(([name, field]) => ({
    text: [message, field.title ?? (fields.length > 1 ? name : ""), field.description].filter(Boolean).join("\n\n"),
    options: [...optionsOf(field).keys()].map(String),
    free: field.type !== "boolean",
    multiple: field.type === "array",
  }))
  async function answer({ answers, picked }) {
    const values = fields.map(([name, field], place) => [name, valueOf(field, answers[place], picked[place])])
    const result = { action: "accept", content: Object.fromEntries(values) }
    const { success } = await session.rpc.ui.handlePendingElicitation({ requestId, result })
    if (!success) throw new Error("the question is no longer open")
  }
  link.questions.set(requestId, { thread, call: toolCallId, prompts, answer })
}

/** `join` resolves to the session. Tower can find this process before that, so that no first hook is too early. */
export async function start(join) {
  const root = process.env.SESSION_ID
  const joined = join()
  let shown = { text: "", until: 0 }
  const host = {
    async interrupt(thread) {
      const session = await joined
      if (thread === root) return session.abort()
      const { cancelled } = await session.rpc.tasks.cancel({ id: thread })
      if (!cancelled) throw new Error("no such child is running")
    },
    async tell(_thread, text) {
      await (await joined).send({ prompt: text })
    },
    async models() {
      const { list } = await (await joined).rpc.model.list()
      return list.map((model) => model.id)
    },
    /** A line stays in the pane's timeline, so a notice that is only renewed is not shown again. */
    async show(text, seconds) {
      const isNew = text !== shown.text || Date.now() > shown.until
      shown = { text, until: Date.now() + 1000 * seconds }
      if (isNew) await (await joined).log(text, { level: "warning", ephemeral: true })
    },
  }
  link.hosts.add(host)
  link.thread(root, host)

  const session = await joined
  session.on(({ type, agentId, data }) => {
    // A form that names its source is an MCP server's own, and may ask for a secret.
    if (type === "elicitation.requested" && !data.elicitationSource) listQuestion(session, agentId ?? root, data)
    if (type === "elicitation.completed") link.questions.delete(data.requestId)
  })
}
