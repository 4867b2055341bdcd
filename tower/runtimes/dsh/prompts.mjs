// This module lets tower answer dsh's approvals and questions. Tower and dsh's own answerer, such as its web page, are
// asked at the same time, and the first answer counts. dsh asks only for a root: it refuses a child by itself.
import { randomUUID } from "node:crypto"
import { link } from "./link.mjs"

const NOBODY = Symbol("dsh has nobody to ask")
const never = () => new Promise(() => {})

/** Resolves to {own}, with dsh's own answer, or to {tower}. It resolves to NOBODY if neither side will answer. */
async function askBoth(request, fields, askOwn) {
  const settled = new AbortController()
  const signal = request.signal ? AbortSignal.any([request.signal, settled.signal]) : settled.signal
  const askTower = (dialog) => link.ask(request.agent.id, { event: "prompt", dialog, ...fields }, signal)
  // dsh's answerer takes its dialog down when the request's signal aborts.
  Reflect.set(request, "signal", signal)
  try {
    const own = askOwn()
    // Where there is no answerer, dsh says so without waiting for anything.
    const early = await Promise.race([own, new Promise((resolve) => setImmediate(resolve))])
    if (early !== NOBODY) {
      const tower = askTower("open").then((answer) => (answer.answers ? { tower: answer } : never()))
      return await Promise.race([own, tower])
    }
    const answer = await askTower("absent")
    return answer.answers ? { tower: answer } : NOBODY
  } finally {
    settled.abort()
  }
}

export function answerPrompts(ctx) {
  /** This maps each agent to its calls that have not ended, by id. A request for approval lacks the call's input. */
  const openCalls = new WeakMap()

  function noteCall(exec, next) {
    if (exec.agent) openCalls.set(exec.agent, (openCalls.get(exec.agent) ?? new Map()).set(exec.callId, exec))
    return next()
  }

  async function approve(request, next) {
    const { agent, callId, toolName, reason } = request
    const input = openCalls.get(agent)?.get(callId)?.arguments
    const fields = { call: callId, tool: toolName, input, purpose: reason, cwd: agent.session.header.cwd }
    const askOwn = async () => {
      const own = await next()
      return own === "unavailable" ? NOBODY : { own }
    }
    const first = await askBoth(request, fields, askOwn)
    if (first === NOBODY) return "unavailable"
    if (!first.tower) return first.own
    if (first.tower.answers[0] !== "reject") return "allowed-once"
    if (first.tower.reason && !first.tower.final) {
      const content = [{ type: "text", text: `[tower] Your call was ${first.tower.reason}` }]
      agent.inject({ id: randomUUID(), role: "user", content, source: { kind: "user" } })
    }
    return "rejected"
  }

  async function ask(request, next) {
    if (!request.agent) return next()
    let failure
    const askOwn = async () => {
      try {
        return { own: await next() }
      } catch (error) {
        if (error?.code !== "NO_PROVIDER") throw error
        failure = error
        return NOBODY
      }
    }
    const first = await askBoth(request, { questions: request.questions }, askOwn)
    if (first === NOBODY) throw failure
    if (!first.tower) return first.own
    const { answers, picked, final, reason } = first.tower
    if (final) throw new Error(reason)
    return {
      answers: request.questions.map(({ id }, index) =>
        picked[index].length ? { id, selected: picked[index] } : { id, selected: [], custom: answers[index] },
      ),
    }
  }

  ctx.on("tools/pre-execute", noteCall, { prepend: true })
  ctx.on("tools/result", (exec) => void openCalls.get(exec.agent)?.delete(exec.callId))
  ctx.on("approval/request", approve, { prepend: true })
  ctx.on("user-questions/request", ask, { prepend: true })
}
