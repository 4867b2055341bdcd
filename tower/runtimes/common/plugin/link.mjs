// This module is the plugins' end of tower's sockets. It uses only Node's own modules, and no failure in it reaches an
// agent. `hook_client.py` describes the flag files in the state folder, and this module follows the same rules.
//
// Hook calls go to the daemon, one connection each. Commands come the other way, on a socket of this process's own,
// which also tells tower which threads live here when no daemon runs.
import { execFile } from "node:child_process"
import fs from "node:fs"
import net from "node:net"
import path from "node:path"
import { launcher, runtime, socket, state } from "./settings.mjs"

/** Time-outs are counts of waits of this length. A suspend or a blocked event loop then costs only one wait. */
const WAIT_MS = 1000
/** A call gives up after this many waits without a sign of the daemon, if an order may cover its agent. */
const MAX_WAITS_ARMED = 30
/** A call gives up after this many waits if no order stands. */
const MAX_WAITS_UNARMED = 5
const SOCKET_CHECK_INTERVAL_MS = 2000
const MAX_TEXT_LENGTH = 4 << 20

/** This answer lets a thread go on. */
const GO = Object.freeze({})
/** This is the answer to a call whose thread was stopped while it waited. */
export const CANCELLED = Object.freeze({ cancelled: true })

const hasFlag = (name) => fs.existsSync(`${state}/${name}`)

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

/** Lets later calls pass at once, and records the time for the daemon's alert. */
function giveUpOnDaemon() {
  try {
    if (hasFlag("armed")) {
      fs.utimesSync(`${state}/armed`, new Date(), new Date())
      fs.renameSync(`${state}/armed`, `${state}/abandoned`)
    }
    fs.writeFileSync(`${state}/unresponsive`, "")
  } catch {
    // Another process gave up at the same moment, or the state folder is gone.
  }
}

/**
 * Resolves to the daemon's answer, or to null if the daemon is not there or went away.
 * The open socket is what keeps a headless run alive during a hold.
 */
function askDaemon(payload, signal) {
  return new Promise((resolve) => {
    if (!isOurs(socket)) return resolve(null)
    const isArmed = hasFlag("armed")
    if (!isArmed && hasFlag("unresponsive")) return resolve(GO)

    const connection = net.createConnection(socket)
    let answer = ""
    let waitsLeft = isArmed ? MAX_WAITS_ARMED : MAX_WAITS_UNARMED
    const timer = setInterval(() => {
      waitsLeft -= 1
      if (waitsLeft > 0) return
      giveUpOnDaemon()
      finish(GO)
    }, WAIT_MS)
    const finish = (result) => {
      clearInterval(timer)
      signal?.removeEventListener("abort", cancel)
      connection.destroy()
      resolve(result)
    }
    const cancel = () => finish(CANCELLED)
    signal?.addEventListener("abort", cancel)
    connection.setEncoding("utf8")
    connection.on("error", () => finish(null))
    connection.on("close", () => finish(null))
    connection.on("data", (received) => {
      // While it holds a thread, the daemon sends a space as a heartbeat. The answer ends with a line break.
      waitsLeft = MAX_WAITS_ARMED
      answer = (answer + received).replace(/^ +/, "")
      if (answer.endsWith("\n")) finish(parse(answer))
    })
    connection.write(`hook ${runtime} ${Buffer.byteLength(payload)}\n${payload}`)
  })
}

/** Makes the call through the Python client, which knows how to start the daemon again. */
function askThroughClient(payload, signal) {
  return new Promise((resolve) => {
    const client = execFile("/bin/sh", [launcher], { signal }, (_, output) => {
      resolve(signal?.aborted ? CANCELLED : parse(output))
    })
    client.stdin.on("error", () => {})
    client.stdin.end(payload)
  })
}

/** This is true once the Python client has had its chance to find that the machine was rebooted. */
let hasCheckedBoot = false

/** Answers a call that found no daemon. One is started if it crashed, or was stopped by a shutdown. */
async function askWithoutDaemon(payload, signal) {
  // No reboot can happen while this process lives, so one check is enough.
  const mayHaveRebooted = !hasCheckedBoot && hasFlag("armed-next-boot")
  if (!mayHaveRebooted && !hasFlag("armed")) return GO
  const answer = await askThroughClient(payload, signal)
  if (answer !== CANCELLED) hasCheckedBoot = true
  return answer
}

function truncateText(_key, value) {
  return typeof value === "string" ? value.slice(0, MAX_TEXT_LENGTH) : value
}

/** Makes one hook call, and never rejects. */
async function call(fields, signal) {
  try {
    if (signal?.aborted) return CANCELLED
    // Detach removes the launcher, which switches off a plugin that is already loaded.
    if (!fs.existsSync(launcher)) return GO
    const payload = JSON.stringify(fields, truncateText)
    return (await askDaemon(payload, signal)) ?? (await askWithoutDaemon(payload, signal))
  } catch {
    return GO
  }
}

/** A CommandSocket is the socket on which this process takes tower's commands, one line of JSON for each connection. */
class CommandSocket {
  #path = path.join(path.dirname(socket), `${runtime[0]}${process.pid}.sock`)
  #execute
  #server

  constructor(execute) {
    this.#execute = execute
    this.#listen()
    setInterval(() => this.#restore(), SOCKET_CHECK_INTERVAL_MS).unref()
    process.once("exit", () => this.#remove())
  }

  /** Listens again if the file was deleted, unless tower was detached or its whole state folder is gone. */
  #restore() {
    if (!fs.existsSync(this.#path) && fs.existsSync(launcher)) this.#listen()
  }

  #listen() {
    try {
      const folder = path.dirname(this.#path)
      fs.mkdirSync(folder, { recursive: true, mode: 0o700 })
      if (!isOurs(folder)) return
      // Closing a server removes its path, so the old one has to go before the new one listens.
      this.#server?.close()
      this.#remove()
      this.#server = net.createServer((connection) => this.#serve(connection))
      this.#server.on("error", () => {})
      this.#server.listen(this.#path)
      this.#server.unref()
    } catch {
      // Hooks still work. Tower cannot interrupt a thread here, and says so.
    }
  }

  #remove() {
    try {
      fs.unlinkSync(this.#path)
    } catch {
      // There was no such file.
    }
  }

  #serve(connection) {
    let request = ""
    connection.setEncoding("utf8")
    connection.on("error", () => {})
    connection.on("data", async (received) => {
      request += received
      if (!request.endsWith("\n")) return
      const reply = await this.#execute(parse(request)).catch(() => undefined)
      connection.end(JSON.stringify({ runtime, ...reply }) + "\n")
    })
  }
}

/** A Link is this process's connection to tower. It makes the hook calls of its threads and executes commands. */
class Link {
  /**
   * This set has each loaded copy of the plugin, as {folder, interrupt(thread, reason, advice), tell(thread, text),
   * models()}. One that can show a line in the agent's own pane also has show(text, seconds).
   */
  hosts = new Set()
  /** This maps the id of each open question to {thread, call, prompts, answer({answers, picked, reason})}. */
  questions = new Map()
  /** This maps each thread that is retrying a request to {error, at}. */
  retries = new Map()
  #threads = new Map()

  constructor() {
    new CommandSocket((command) => this.#execute(command))
  }

  /** Returns what is known of a thread. `host` is the copy of the plugin that serves it, if the caller knows that. */
  thread(id, host) {
    if (!this.#threads.has(id)) this.#threads.set(id, { notices: Promise.resolve(), holds: new AbortController() })
    const thread = this.#threads.get(id)
    if (host) {
      thread.host = host
      thread.seen = Date.now()
    }
    return thread
  }

  /** Waits for the gate. A thread's earlier notices go first, or the end of one request could close the next. */
  async ask(id, fields, signal) {
    const thread = this.thread(id)
    const signals = signal ? AbortSignal.any([signal, thread.holds.signal]) : thread.holds.signal
    await thread.notices
    return call({ thread: id, parent: thread.parent, ...fields }, signals)
  }

  /** Sends a notice, which the gate never holds, after the thread's earlier ones. */
  tell(id, fields) {
    const thread = this.thread(id)
    thread.notices = thread.notices.then(() => call({ thread: id, parent: thread.parent, ...fields }))
    return thread.notices
  }

  /** Cancels all that a thread was waiting for, because its turn is over. */
  cancel(id) {
    const thread = this.thread(id)
    thread.holds.abort()
    thread.holds = new AbortController()
    this.retries.delete(id)
    for (const [key, question] of this.questions) {
      if (question.thread === id) this.questions.delete(key)
    }
  }

  /** Returns one copy of the plugin. If several acted on a command, a thread could get a message twice. */
  #hostOf(id) {
    const [anyHost] = this.hosts
    return this.thread(id).host ?? anyHost
  }

  async #execute({ command, thread, reason, advice, text, seconds, question, answers, picked }) {
    switch (command) {
      case "hosted": {
        const seen = [...this.#threads].filter(([, known]) => known.seen).map(([id, known]) => [id, known.seen])
        const folders = [...this.hosts].flatMap((host) => host.folder ?? [])
        return { threads: Object.fromEntries(seen), folders, takes_messages: true }
      }
      case "pending":
        return { questions: Object.fromEntries(this.questions), retries: Object.fromEntries(this.retries) }
      case "interrupt": {
        const own = this.thread(thread).host
        const candidates = own ? [own] : [...this.hosts]
        const outcomes = await Promise.allSettled(candidates.map((host) => host.interrupt(thread, reason, advice)))
        return { done: outcomes.some((outcome) => outcome.status === "fulfilled") }
      }
      case "tell":
        await this.#hostOf(thread).tell(thread, text)
        return { done: true }
      case "models":
        return { models: await this.#hostOf(thread).models() }
      case "show":
        await this.#hostOf(thread).show?.(text, seconds)
        return { done: true }
      case "answer":
        await this.questions.get(question).answer({ answers, picked, reason })
        this.questions.delete(question)
        return { done: true }
    }
  }
}

/** The process has one link, however often the plugin is loaded. */
export const link = (globalThis[Symbol.for(`tower.${runtime}`)] ??= new Link())

/**
 * Resolves to {provider, model} if an order names the model of this child, and otherwise to undefined.
 * The daemon is asked once for each child, so a later order leaves it alone.
 */
export function childModel(id) {
  const thread = link.thread(id)
  if (!thread.parent) return undefined
  thread.childModel ??= link.ask(thread.parent, { event: "child" }).then(({ model }) => {
    if (!model) return undefined
    const [provider, ...name] = model.split("/")
    return { provider, model: name.join("/") }
  })
  return thread.childModel
}
