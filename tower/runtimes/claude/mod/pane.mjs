// This mod says in a session's own pane why tower holds it, and starts an idle session's next turn with the operator's
// reply. A settings hook can do neither: its status is a fixed text, and Claude Code tells the model that whatever
// wakes it from a hook is not from the user.
//
// The daemon keeps a small file for each session that it has something to say to. To look for that file costs less
// than a process that waits for the daemon, and works across the daemon's restarts.
import { HOOK, NOTICES } from "./settings.mjs"

const LOOK_EVERY_MS = 400

let isStarted = false
let isFetching = false
let shown

async function readNotice($, session) {
  const path = `${NOTICES}/${session}.json`
  if (!(await $.fs.exists(path))) return {}
  const notice = JSON.parse(await $.fs.read(path))
  return notice.until * 1000 > (await $.clock.now()) ? notice : {}
}

/** The daemon hands a reply over only once, so a notice that is out of date does no harm. */
async function fetchReply($, session) {
  isFetching = true
  try {
    const input = JSON.stringify({ hook_event_name: "TowerReply", session_id: session })
    let output = ""
    for await (const { stream, text } of $.process.spawn({ argv: ["/bin/sh", HOOK], input })) {
      if (stream === "stdout") output += text
    }
    if (output) await $.prompt.submit({ text: JSON.parse(output).prompt, asUser: true })
  } finally {
    isFetching = false
  }
}

async function look($) {
  // The id changes with `/clear` and `/resume`.
  const session = await $.session.id()
  const notice = await readNotice($, session)
  const hold = notice.hold || undefined
  if (hold !== shown) $.ui.status(hold)
  shown = hold
  if (notice.has_reply && !isFetching) await fetchReply($, session)
}

export function register(on) {
  on("session.start", ($, e, next) => {
    if (e.isInteractive && !isStarted) {
      isStarted = true
      $.clock.every(LOOK_EVERY_MS, () => look($).catch(() => {}))
    }
    return next(e)
  })
}
