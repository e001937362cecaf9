// Tells Strix what OpenCode is asked and answers. Outside a Strix session it does nothing.
import fs from "node:fs";
import path from "node:path";
import { isMainThread } from "node:worker_threads";

const { STRIX_HOOKS: folder = "", STRIX_SESSION: terminal } = process.env;
const HOMES = ["XDG_DATA_HOME", "XDG_CONFIG_HOME", "OPENCODE_CONFIG_DIR"];
const REPLY = "reply-";
// The daemon orders what it is told by time, and then by this number.
let number = Date.now();

/** @param {object} message */
function tell(message) {
  const name = `${terminal}.opencode.${number++}`;
  const unfinished = path.join(folder, "new", `.${name}`);
  const homes = HOMES.map((each) => `${each}=${process.env[each] ?? ""}\0`).join("");
  try {
    fs.writeFileSync(unfinished, homes + JSON.stringify(message), { mode: 0o600 });
    fs.renameSync(unfinished, path.join(folder, "new", name));
    const bell = fs.openSync(path.join(folder, "bell"), fs.constants.O_RDWR | fs.constants.O_NONBLOCK);
    try {
      fs.writeSync(bell, ".");
    } finally {
      fs.closeSync(bell);
    }
  } catch {
    // Nothing that is wrong with Strix may fail the agent.
  }
}

/** The permissions and questions that wait for an answer, those of subagents too. */
class Requests {
  /** @type {Map<string, any>} */
  waiting = new Map();
  /** @type {fs.FSWatcher | null} */
  watcher = null;
  replies = path.join(folder, "opencode");

  /** @param {any} client */
  constructor(client) {
    this.client = client;
  }

  /** @param {any} request */
  add(request) {
    this.waiting.set(request.id, request);
    try {
      // Bun drops an event that closely follows another, as a file's renaming does its making.
      const look = () => setTimeout(() => this.takeReplies(), 20);
      this.watcher ??= fs.watch(this.replies, look).on("error", () => {});
    } catch {
      // Then it can be answered only by keys.
    }
    this.tell();
  }

  /** @param {(request: any) => boolean} isOver */
  remove(isOver) {
    const over = [...this.waiting.values()].filter(isOver);
    for (const request of over) this.waiting.delete(request.id);
    if (this.waiting.size === 0) {
      this.watcher?.close();
      this.watcher = null;
    }
    if (over.length) this.tell();
  }

  tell() {
    const requests = [...this.waiting.values()].map((request) => ({
      ...request,
      replyFile: this.watcher && path.join(this.replies, REPLY + request.id),
    }));
    tell({ event: "waiting", requests });
  }

  takeReplies() {
    for (const { id, sessionID } of this.waiting.values()) {
      const file = path.join(this.replies, REPLY + id);
      try {
        const response = fs.readFileSync(file, "utf8") === "allow" ? "once" : "reject";
        fs.unlinkSync(file);
        const reply = { path: { id: sessionID, permissionID: id }, body: { response } };
        this.client.postSessionIdPermissionsPermissionId(reply).catch(() => {});
      } catch {
        // It has no reply yet.
      }
    }
  }
}

/** One conversation's work, from a prompt until it rests. */
class Turn {
  /** @type {string | null} Null until it has been busy: the last turn may say `idle` twice. */
  status = null;
  /** @type {any} The model's latest message. */
  message = null;
  /** @type {Map<string, string>} That message's text, by part. */
  texts = new Map();
  /** @type {any} */
  error = null;
  refused = false;

  /** @param {string} session */
  constructor(session) {
    this.session = session;
  }

  /** @param {string} type @param {any} about */
  follow(type, { status, info, part, error }) {
    if (type === "session.status" && (this.status || status.type !== "idle")) {
      this.status = status.type;
    } else if (type === "session.error") {
      this.error = error;
      this.status ??= "idle";
    } else if (type === "message.updated" && info.role === "assistant") {
      if (info.id !== this.message?.id) {
        if (info.time.completed) return;
        // It goes on, as it does after compacting a conversation that was too long.
        [this.texts, this.error, this.refused] = [new Map(), null, false];
      }
      this.message = info;
    } else if (type === "message.part.updated" && part.messageID === this.message?.id) {
      if (part.type === "text") this.texts.set(part.id, part.text);
    }
  }

  /** After an error it says `idle` before it can take another prompt. */
  get isOver() {
    return this.status === "idle" && (!this.message || Boolean(this.message.time.completed));
  }

  get ending() {
    const error = this.error ?? this.message?.error;
    if (error && error.name !== "MessageAbortedError") {
      return { outcome: "error", text: error.data?.message ?? error.name };
    }
    if (error || this.refused || !this.message) return { outcome: "interrupted", text: null };
    return { outcome: "done", text: [...this.texts.values()].join("") };
  }
}

/** @param {{ client: any }} opencode */
export const Strix = async ({ client }) => {
  // The interface runs plugins in a worker. `opencode run`, in a tool, must not answer for it.
  if (!folder || !terminal || isMainThread) return {};
  // Both `strix register` and `strix agents start` may have brought a copy.
  const first = Symbol.for("strix.plugin");
  globalThis[first] ??= import.meta.url;
  if (globalThis[first] !== import.meta.url) return {};

  const requests = new Requests(client);
  /** @type {Set<string>} */
  const subagents = new Set();
  /** @type {Turn | null} */
  let turn = null;

  /** @param {string} session @param {boolean} automatic */
  function begin(session, automatic) {
    if (subagents.has(session)) return;
    if (turn?.session !== session) turn = new Turn(session);
    tell({ event: "began", session, automatic });
  }

  /** @param {string} type @param {any} about */
  function hear(type, about) {
    const session = about.sessionID;
    if (type === "session.created" || type === "session.updated") {
      if (about.info.parentID) subagents.add(about.info.id);
    } else if (type === "permission.asked" || type === "question.asked") {
      requests.add(about);
    } else if (/^(permission|question)\.(replied|rejected)$/.test(type)) {
      if (turn && (about.reply === "reject" || type === "question.rejected")) turn.refused = true;
      requests.remove((request) => request.id === about.requestID);
    } else if (type === "session.status" && about.status.type === "idle") {
      requests.remove((request) => request.sessionID === session);
    } else if (type === "session.status" && !turn) {
      begin(session, true);
    }
    if (!turn || turn.session !== session) return;
    turn.follow(type, about);
    if (turn.isOver) {
      tell({ event: "ended", ...turn.ending });
      turn = null;
    }
  }

  tell({ event: "ready" });
  return {
    /** @param {{ sessionID: string }} message */
    "chat.message": async ({ sessionID }) => begin(sessionID, false),
    /** @param {{ event: { type: string, properties: any } }} told */
    event: async ({ event }) => {
      try {
        hear(event.type, event.properties);
      } catch {
        // An event of another shape is skipped.
      }
    },
  };
};
