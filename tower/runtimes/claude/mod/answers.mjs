// This mod makes a sub-agent's call again after the operator has approved it in tower. `prompts.mjs` explains why.
//
// It is a mod of its own, because Claude Code closes a dialog only when the mod that waited for it returns. Mods wrap
// each other in the order of their names, so this one's name must sort first.
import { RETRY } from "./settings.mjs"

export function register(on) {
  on("tool.call", { agentId: /./ }, async ($, e, next) => {
    let result = await next(e)
    while (result.deny === RETRY) result = await next(e)
    return result
  })
}
