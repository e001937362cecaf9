// The connection to the hub: calls, streams, and coming back after it has gone.
// The handshake is described in route.py.

const PROTOCOL = 2;
const TOKEN = "strix.key";
/** Behind the user's HTTPS front, the whole browser signs in, and stays so when its tabs close. */
export const IS_BEHIND_FRONT = location.protocol === "https:";
const store = IS_BEHIND_FRONT ? localStorage : sessionStorage;
/** Where Strix 0.1 kept its token. */
const OLD_TOKEN = "strix.token";
/** The ids of locked tokens. They are in localStorage, which duplicated tabs share. */
const LOCKED = "strix.locked";
const MOST_LOCKED = 50;
const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 2000;
const LOCK_RETRY_MS = 500;
const PROBE_MS = 20_000;
const ANSWER_MS = 15_000;

class HubError extends Error {
  constructor({ kind, code, message }) {
    super(message);
    Object.assign(this, { kind, code });
  }

  /** Whether it says no more than that the hub or a node is away, which the page shows anyway. */
  get isOutage() {
    return ["hub_offline", "node_offline", "stream_cut"].includes(this.code);
  }
}

/** Sends "change" when `state` does: connecting, online, offline or locked. */
class Hub extends EventTarget {
  state = "connecting";
  /** The version, the hub's home folder, and what this tab is called as a writer. */
  about = {};
  /** Why it is locked. */
  refusal = null;
  #socket = null;
  #calls = new Map();
  #lastId = 0;
  #retryMs = FIRST_RETRY_MS;
  #retry = 0;
  #lockRetry = 0;
  #deadline = 0;
  #justLoaded = true;
  #token = null;

  constructor() {
    super();
    addEventListener("storage", () => {
      if (lockedIds().includes(idOf(this.#token))) this.#tokenEnded(null);
    });
    setInterval(() => this.#probe(), PROBE_MS);
    document.addEventListener("visibilitychange", () => this.#probe());
  }

  get online() {
    return this.state === "online";
  }

  /** Whether an id from browsers_list is this browser's. */
  isBrowser(id) {
    return Boolean(this.#token?.startsWith(id));
  }

  connect(ticket) {
    this.#hangUp();
    this.#token = store.getItem(TOKEN);
    const secret = ticket ?? this.#token;
    // The hub cannot prove that it knows an old token. So that goes only to whoever has just
    // served this script, and could have read it anyway.
    const oldToken = this.#justLoaded && sessionStorage.getItem(OLD_TOKEN);
    this.#justLoaded = false;
    if (!secret && !oldToken) {
      this.#reportLocks();
      return this.#become("locked");
    }
    const nonce = crypto.randomUUID();
    const claim = secret ? { nonce, [ticket ? "ticket" : "token"]: idOf(secret) } : { oldToken };
    const socket = (this.#socket = openSocket(claim));
    socket.onmessage = ({ data }) => {
      socket.onmessage = null;
      this.#checkHub(socket, data, secret, nonce).catch(() => socket.close());
    };
    socket.onclose = () => {
      this.#hangUp();
      this.#become("offline");
      this.#retry = setTimeout(() => this.connect(), this.#retryMs);
      this.#retryMs = Math.min(this.#retryMs * 2, LAST_RETRY_MS);
    };
    this.#expectAnswer();
  }

  lock() {
    if (this.online) this.#send({ lock: true });
    const id = idOf(store.getItem(TOKEN));
    this.#shutOut(null);
    if (id) markLocked(id);
  }

  /** A stream's messages go to `onMessage(message, reply)`. `signal` cancels the call. */
  call(op, args = {}, { signal, onMessage } = {}) {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (!this.online) throw offline();
      const id = ++this.#lastId;
      const settle = (finish) => (outcome) => {
        this.#calls.delete(id);
        signal?.removeEventListener("abort", cancel);
        finish(outcome);
      };
      const cancel = () => {
        this.#send({ id, cancel: true });
        settle(reject)(signal.reason);
      };
      signal?.addEventListener("abort", cancel);
      this.#calls.set(id, { resolve: settle(resolve), reject: settle(reject), onMessage });
      this.#send({ id, op, args });
    });
  }

  /** A sleep or a change of network can end a connection without closing it. */
  #probe() {
    if (!this.online || document.hidden || this.#socket.bufferedAmount) return;
    this.#expectAnswer();
    this.call("hub_status").catch(() => {});
  }

  #expectAnswer() {
    this.#deadline ||= setTimeout(this.#socket.onclose, ANSWER_MS);
  }

  #stopExpecting() {
    clearTimeout(this.#deadline);
    this.#deadline = 0;
  }

  /** Until its proof holds, the listener gets nothing, and can do no more than lock the tab. */
  async #checkHub(socket, data, secret, nonce) {
    const answer = JSON.parse(data);
    if (answer.error) return this.#refused(answer.error);
    if (!secret) {
      keep(answer.token);
      return this.connect();
    }
    const [hubs, ours] = await Promise.all(
      ["hub", "tab"].map((side) => proof(secret, [side, location.origin, nonce, answer.nonce])),
    );
    if (socket !== this.#socket || answer.proof !== hubs) return socket.close();
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#send({ proof: ours });
  }

  /** Tell the hub of the locks, however long it is away. Any tab's hello does so too. */
  #reportLocks() {
    clearTimeout(this.#lockRetry);
    this.#lockRetry = setTimeout(() => {
      if (!lockedIds().length) return;
      const socket = openSocket({});
      socket.onclose = () => this.#reportLocks();
      socket.onmessage = () => (socket.onclose = null);
    }, LOCK_RETRY_MS);
  }

  #receive({ id, result, error, message, ...welcome }) {
    this.#stopExpecting();
    if (id === undefined) return error ? this.#refused(error) : this.#enter(welcome);
    const call = this.#calls.get(id);
    if (message)
      call?.onMessage(message, (send) => this.#calls.has(id) && this.#send({ id, send }));
    else if (error) call?.reject(new HubError(error));
    else call?.resolve(result);
  }

  #enter({ token, ...about }) {
    if (token) {
      const replaced = IS_BEHIND_FRONT && this.#token;
      keep((this.#token = token));
      if (replaced) {
        markLocked(idOf(replaced));
        this.#reportLocks();
      }
    }
    if (this.about.version && this.about.version !== about.version) return location.reload();
    this.about = about;
    this.#retryMs = FIRST_RETRY_MS;
    this.#become("online");
  }

  #refused({ kind, code }) {
    if (kind !== "Forbidden") return;
    if (code !== "bad_ticket") this.#tokenEnded({ message: "this tab's access has ended" });
    // A spent link takes nothing from a tab that is in already.
    else if (store.getItem(TOKEN)) this.connect();
    else this.#shutOut({ message: "this link has been used, or has expired" });
  }

  /** Another tab of this browser may have signed in again meanwhile. */
  #tokenEnded(refusal) {
    const stored = store.getItem(TOKEN);
    if (stored && stored !== this.#token) this.connect();
    else this.#shutOut(refusal);
  }

  #shutOut(refusal) {
    this.#token = null;
    store.removeItem(TOKEN);
    sessionStorage.removeItem(OLD_TOKEN);
    this.#hangUp();
    this.#reportLocks();
    this.refusal = refusal;
    this.#become("locked");
  }

  #hangUp() {
    clearTimeout(this.#retry);
    this.#stopExpecting();
    if (this.#socket) {
      this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
      this.#socket = null;
    }
    for (const call of this.#calls.values()) call.reject(offline());
    if (this.online) this.#become("connecting");
  }

  #send(message) {
    this.#socket.send(JSON.stringify(message));
  }

  #become(state) {
    this.state = state;
    this.dispatchEvent(new Event("change"));
  }
}

function openSocket(claim) {
  const socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}/page/socket`);
  socket.onopen = () => socket.send(JSON.stringify({ v: PROTOCOL, locked: lockedIds(), ...claim }));
  return socket;
}

function keep(token) {
  store.setItem(TOKEN, token);
  sessionStorage.removeItem(OLD_TOKEN);
}

/** A ticket or a token is `ID-KEY`. */
function idOf(secret) {
  return secret?.split("-")[0];
}

function lockedIds() {
  return localStorage.getItem(LOCKED)?.split(" ") ?? [];
}

function markLocked(id) {
  localStorage.setItem(LOCKED, [...lockedIds(), id].slice(-MOST_LOCKED).join(" "));
}

async function proof(secret, lines) {
  const bytes = (text) => new TextEncoder().encode(text);
  const raw = bytes(secret.slice(secret.indexOf("-") + 1));
  const method = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", raw, method, false, ["sign"]);
  const signed = new Uint8Array(await crypto.subtle.sign("HMAC", key, bytes(lines.join("\n"))));
  return Array.from(signed, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

function offline() {
  const message = IS_BEHIND_FRONT
    ? "the hub cannot be reached; check this device's network"
    : "the hub is not running, or is out of reach; `strix hub start` starts it";
  return new HubError({ kind: "Unavailable", code: "hub_offline", message });
}

export const hub = new Hub();
