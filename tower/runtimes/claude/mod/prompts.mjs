// This mod lets tower answer a sub-agent's permission prompt while Claude Code's own dialog is open. A settings hook
// cannot, because that dialog opens only after the hook has ended.
//
// To give up on a call is the one way to close its dialog. So on an approval this mod gives up with RETRY,
// `answers.mjs` makes the call again, and the stored decision settles that second attempt.
import { HOOK, RETRY } from "./settings.mjs"

/** The daemon may be restarting, or not running yet. It is asked again after this time. */
const ASK_AGAIN_MS = 3000
const IN_SUB_AGENT = { agentId: /./ }

/**
 * This maps the id of each open call to what is known of its current attempt.
 * `subject` is the tool and the input that may need a permission, and `approval` has the ones that were allowed.
 */
const calls = new Map()

const subjectOf = (tool, input) => JSON.stringify([tool, input])

/** Resolves to the operator's decision, or to undefined once the dialog has been answered or tower is detached. */
async function askTower($, call, payload) {
  const input = JSON.stringify({ ...payload, tower_mod: "beside_dialog" })
  while (!call.hasRun && !call.isOver) {
    const hook = $.process.spawn({ argv: ["/bin/sh", HOOK], input })
    call.hangUp = () => void hook.return().catch(() => {})
    let output = ""
    let piece
    while (!(piece = await hook.next()).done) {
      if (piece.value.stream === "stdout") output += piece.value.text
    }
    if (output) return JSON.parse(output).hookSpecificOutput.decision
    if (piece.value?.code !== 0) return undefined
    await $.clock.sleep(ASK_AGAIN_MS)
  }
  return undefined
}

export function register(on) {
  on("tool.call", IN_SUB_AGENT, async ($, e, next) => {
    const call = { agent: e.agentId, approval: calls.get(e.tool_use_id)?.approval }
    calls.set(e.tool_use_id, call)
    const prompted = new Promise((resolve) => {
      call.onPrompt = resolve
    })
    const fromTower = prompted.then(async (payload) => {
      const decision = await askTower($, call, payload).catch(() => undefined)
      // If the dialog was answered first, the call is under way and its own result counts.
      if (!decision || call.hasRun) return new Promise(() => {})
      call.isWithdrawn = true
      if (decision.behavior !== "allow") return { deny: decision.message }
      call.approval = { subject: subjectOf(payload.tool_name, payload.tool_input), decision }
      return { deny: RETRY }
    })
    let result
    try {
      result = await Promise.race([next(e), fromTower])
      return result
    } finally {
      call.isOver = true
      call.hangUp?.()
      if (result?.deny !== RETRY) calls.delete(e.tool_use_id)
    }
  })

  on("tool.check", IN_SUB_AGENT, ($, e, next) => {
    const call = calls.get(e.tool_use_id)
    if (call) call.subject = subjectOf(e.tool, e.input)
    return next(e)
  })

  on("classic.PermissionRequest", async ($, e, next) => {
    // The payload does not name its call.
    const subject = subjectOf(e.tool_name, e.tool_input)
    const isMeant = (call) => call.agent === e.agent_id && call.subject === subject && !call.wasPrompted
    const call = [...calls.values()].find(isMeant)
    if (!call) return next(e)
    call.wasPrompted = true
    if (call.approval?.subject === subject) return { decision: call.approval.decision }
    const result = await next({ ...e, tower_mod: "before_dialog" })
    if (!result?.decision) call.onPrompt(e)
    return result
  })

  on("tool.run", IN_SUB_AGENT, ($, e, next) => {
    const call = calls.get(e.tool_use_id)
    if (!call) return next(e)
    // A key in the dialog may have crossed tower's answer.
    if (call.isWithdrawn || call.hasRun) return { deny: "This call was answered in tower." }
    call.hasRun = true
    call.hangUp?.()
    return next(e)
  })
}
