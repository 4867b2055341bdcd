// The plugins' end of tower's sockets. It uses nothing but Node's own modules, and no failure in it reaches an agent.
//
// Hook calls go to the daemon, one connection each. Commands come the other way, on a socket of this process's own,
// which also tells tower which threads live here when no daemon runs.
import { execFile } from "node:child_process"
import fs from "node:fs"
import net from "node:net"
import path from "node:path"
import { launcher, runtime, socket, state } from "./settings.mjs"

const PATIENCE = 30_000
const BRIEF = 5_000
const LONGEST_TEXT = 4 << 20
const GO = Object.freeze({})

/** The answer to a call whose thread was stopped while it waited. */
export const CANCELLED = Object.freeze({ cancelled: true })

const isArmed = () => fs.existsSync(`${state}/armed`)

function isOurs(file) {
  try {
    return fs.statSync(file).uid === process.getuid()
  } catch {
    return false
  }
}

function parse(text) {
  try {
    return JSON.parse(text) ?? GO
  } catch {
    return GO
  }
}

/** Null if the daemon is not there, or went away. The open socket is what keeps a headless run alive during a hold. */
function askDaemon(payload, signal) {
  return new Promise((resolve) => {
    if (!isOurs(socket)) return resolve(null)
    const connection = net.createConnection(socket)
    let answer = ""
    const finish = (result) => {
      signal?.removeEventListener("abort", cancel)
      connection.destroy()
      resolve(result)
    }
    const cancel = () => finish(CANCELLED)
    signal?.addEventListener("abort", cancel)
    connection.setEncoding("utf8")
    connection.setTimeout(isArmed() ? PATIENCE : BRIEF)
    connection.on("timeout", () => {
      fs.utimes(`${state}/armed`, new Date(), new Date(), () => fs.rename(`${state}/armed`, `${state}/abandoned`, () => {}))
      finish(GO)
    })
    connection.on("error", () => finish(null)).on("close", () => finish(null))
    connection.on("data", (more) => {
      // While it holds a thread the daemon sends a space now and then.
      connection.setTimeout(PATIENCE)
      answer = (answer + more).replace(/^ +/, "")
      if (answer.endsWith("\n")) finish(parse(answer))
    })
    connection.write(`hook ${runtime} ${Buffer.byteLength(payload)}\n${payload}`)
  })
}

/** The daemon has crashed while orders stand. The Python client knows how to start it again. */
function askThroughClient(payload, signal) {
  return new Promise((resolve) => {
    const client = execFile("/bin/sh", [launcher], { signal }, (_, out) => resolve(signal?.aborted ? CANCELLED : parse(out)))
    client.stdin.on("error", () => {}).end(payload)
  })
}

async function call(fields, signal) {
  try {
    if (signal?.aborted) return CANCELLED
    // Detach removes the launcher, which switches off a plugin that is already loaded.
    if (!fs.existsSync(launcher)) return GO
    const payload = JSON.stringify(fields, (_, value) => (typeof value === "string" ? value.slice(0, LONGEST_TEXT) : value))
    return (await askDaemon(payload, signal)) ?? (isArmed() ? await askThroughClient(payload, signal) : GO)
  } catch {
    return GO
  }
}

class Link {
  /** Each loaded copy of the plugin: {folder, interrupt(thread, reason)}. */
  hosts = new Set()
  /** By id: {thread, call, prompts, answer(answers)}. */
  questions = new Map()
  /** By thread: {error, at}. */
  retries = new Map()
  #threads = new Map()

  constructor() {
    try {
      this.#listen()
    } catch {
      // Hooks still work. Tower cannot interrupt a thread here, and says so.
    }
  }

  /** What is known of a thread. `host` is the copy of the plugin that serves it. */
  thread(id, host) {
    if (!this.#threads.has(id)) this.#threads.set(id, { notices: Promise.resolve(), holds: new AbortController() })
    return Object.assign(this.#threads.get(id), host && { host, seen: Date.now() })
  }

  /** Waits for the gate. A thread's earlier notices go first, or the end of one request could close the next. */
  async ask(id, fields, signal) {
    const thread = this.thread(id)
    const signals = signal ? AbortSignal.any([signal, thread.holds.signal]) : thread.holds.signal
    await thread.notices
    return call({ thread: id, parent: thread.parent, ...fields }, signals)
  }

  tell(id, fields) {
    const thread = this.thread(id)
    return (thread.notices = thread.notices.then(() => call({ thread: id, parent: thread.parent, ...fields })))
  }

  /** The thread's turn is over, so nothing that it was waiting for may go ahead. */
  cancel(id) {
    const thread = this.thread(id)
    thread.holds.abort()
    thread.holds = new AbortController()
    this.retries.delete(id)
    for (const [key, question] of this.questions) if (question.thread === id) this.questions.delete(key)
  }

  async #obey({ command, thread, reason, question, answers }) {
    switch (command) {
      case "hosted": {
        const seen = [...this.#threads].filter(([, known]) => known.seen).map(([id, known]) => [id, known.seen])
        return { threads: Object.fromEntries(seen), folders: [...this.hosts].flatMap((host) => host.folder ?? []) }
      }
      case "pending":
        return { questions: Object.fromEntries(this.questions), retries: Object.fromEntries(this.retries) }
      case "interrupt": {
        const own = this.thread(thread).host
        const tried = await Promise.allSettled((own ? [own] : [...this.hosts]).map((host) => host.interrupt(thread, reason)))
        return { done: tried.some((outcome) => outcome.status === "fulfilled") }
      }
      case "answer":
        await this.questions.get(question).answer(answers)
        this.questions.delete(question)
        return { done: true }
    }
  }

  #listen() {
    const folder = path.dirname(socket)
    const own = path.join(folder, `${runtime[0]}${process.pid}.sock`)
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 })
    if (!isOurs(folder)) return
    fs.rmSync(own, { force: true })
    const server = net.createServer((connection) => {
      let request = ""
      connection.setEncoding("utf8").on("error", () => {})
      connection.on("data", async (more) => {
        if (!(request += more).endsWith("\n")) return
        const reply = await this.#obey(parse(request)).catch(() => undefined)
        connection.end(JSON.stringify({ runtime, ...reply }) + "\n")
      })
    })
    server.on("error", () => {}).listen(own)
    server.unref()
    process.once("exit", () => fs.rmSync(own, { force: true }))
  }
}

/** One for the process, however often the plugin is loaded. */
export const link = (globalThis[Symbol.for(`tower.${runtime}`)] ??= new Link())
