// A client of tower for Node, written from docs/protocol.md. It takes the default paths, and does not reconnect.
// Run by itself, it starts one child for each argument, and prints how each ended.

import { randomUUID } from "node:crypto"
import { appendFileSync, mkdirSync } from "node:fs"
import { connect } from "node:net"
import { homedir } from "node:os"
import { createInterface } from "node:readline"

const state = `${homedir()}/.local/state/tower`
const folder = `${state}/sdk/${Math.floor(Date.now() / 1000)}-${process.pid}`
mkdirSync(folder, { recursive: true, mode: 0o700 })

const waiting = new Map()
let lastId = 0
const gate = connect(`${state}/daemon.sock`)
gate.write("gate 2\n")
gate.on("close", () => waiting.forEach((resolve) => resolve({})))
createInterface(gate)
  .on("error", () => {})
  .on("line", (line) => {
    const reply = line ? JSON.parse(line) : {}
    waiting.get(reply.id)?.(reply)
    waiting.delete(reply.id)
  })

const journal = (thread) => `${folder}/${thread}.jsonl`
const write = (entry) => appendFileSync(journal(entry.thread), JSON.stringify({ ...entry, at: Date.now() / 1000 }) + "\n")
const send = (message) => gate.destroyed || gate.write(JSON.stringify(message) + "\n")

function report(entry) {
  write(entry)
  send(entry)
}

async function ask(entry) {
  const id = ++lastId
  send({ ...entry, id })
  const answer = gate.destroyed ? {} : await new Promise((resolve) => waiting.set(id, resolve))
  if (answer.killed || answer.refused) {
    throw Object.assign(new Error(answer.killed ?? answer.refused), { outcome: answer.killed ? "killed" : "skipped" })
  }
  return answer
}

async function inThread(label, parent, work) {
  const thread = randomUUID()
  const header = { type: "thread", thread, version: 2, label, parent, cwd: process.cwd() }
  write(header)
  try {
    await ask({ ...header, log: journal(thread) })
    write({ type: "start", thread })
    await work(thread)
    report({ type: "end", thread })
    return "done"
  } catch (error) {
    report({ type: "end", thread, outcome: error.outcome ?? "failed", text: error.message })
    return error.outcome
  }
}

async function request(thread, model, callTheModel) {
  const about = { thread, call: randomUUID(), model, provider: "node" }
  const { message } = await ask({ type: "request", ...about })
  write({ type: "request", ...about })
  write({ type: "usage", ...about, tokens: await callTheModel(message) })
  report({ type: "request_end", ...about })
}

const child = (label, parent) =>
  inThread(label, parent, (thread) =>
    request(thread, "glm-5", async (message) => {
      write({ type: "text", thread, kind: "said", text: `I was told: ${message ?? "nothing"}` })
      return { input: 100, output: 10 }
    }),
  )

await inThread("node", process.env.TOWER_THREAD, async (root) => {
  console.log(JSON.stringify(await Promise.all(process.argv.slice(2).map((label) => child(label, root)))))
})
gate.end()
