// This mod tells tower how much of the user's subscription is used. No log and no settings hook has that. The status
// line has it too, but tower would have to take the place of the user's own, and a headless run has none.
import { HOOK } from "./settings.mjs"

/** Unchanged figures are sent again after this time, since the daemon may have restarted. */
const REPEAT_AFTER_MS = 20000

let sent = ""
let sentAt = 0

async function report($) {
  const { rateLimits } = await $.session.usage()
  if (!rateLimits?.length) return
  const figures = JSON.stringify(rateLimits.map((limit) => Math.floor(limit.percentUsed)))
  const now = await $.clock.now()
  if (figures === sent && now - sentAt < REPEAT_AFTER_MS) return
  sent = figures
  sentAt = now
  const payload = { hook_event_name: "TowerUsage", session_id: await $.session.id(), rate_limits: rateLimits }
  const hook = $.process.spawn({ argv: ["/bin/sh", HOOK], input: JSON.stringify(payload) })
  while (!(await hook.next()).done) {}
}

export function register(on) {
  on("turn.step", async function* ($, e, next) {
    const result = yield* next(e)
    // The step waits for this, so that a limit which this reply has reached holds the very next request.
    await report($).catch(() => {})
    return result
  })
}
