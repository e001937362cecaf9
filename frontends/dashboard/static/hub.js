// The connection to the hub: calls, streams, and coming back after it has gone.

const PROTOCOL = 1;
const TOKEN = "strix.token";
const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 2000;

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

  get online() {
    return this.state === "online";
  }

  connect(ticket) {
    this.#hangUp();
    const token = sessionStorage.getItem(TOKEN);
    if (!ticket && !token) return this.#become("locked");
    const socket = (this.#socket = new WebSocket(`ws://${location.host}/page/socket`));
    socket.onopen = () => this.#send({ v: PROTOCOL, ...(ticket ? { ticket } : { token }) });
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = () => {
      this.#hangUp();
      this.#become("offline");
      this.#retry = setTimeout(() => this.connect(), this.#retryMs);
      this.#retryMs = Math.min(this.#retryMs * 2, LAST_RETRY_MS);
    };
  }

  lock() {
    if (this.online) this.#send({ lock: true });
    this.#shutOut(null);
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

  #receive({ id, result, error, message, ...welcome }) {
    if (id === undefined) return error ? this.#refused(new HubError(error)) : this.#enter(welcome);
    const call = this.#calls.get(id);
    if (message)
      call?.onMessage(message, (send) => this.#calls.has(id) && this.#send({ id, send }));
    else if (error) call?.reject(new HubError(error));
    else call?.resolve(result);
  }

  #enter({ token, ...about }) {
    sessionStorage.setItem(TOKEN, token);
    if (this.about.version && this.about.version !== about.version) return location.reload();
    this.about = about;
    this.#retryMs = FIRST_RETRY_MS;
    this.#become("online");
  }

  #refused(error) {
    // A spent link takes nothing from a tab that is in already.
    if (error.code === "bad_ticket" && sessionStorage.getItem(TOKEN)) this.connect();
    else if (error.code === "unknown_protocol") location.reload();
    else if (error.kind === "Forbidden") this.#shutOut(error);
  }

  #shutOut(refusal) {
    sessionStorage.removeItem(TOKEN);
    this.#hangUp();
    this.refusal = refusal;
    this.#become("locked");
  }

  #hangUp() {
    clearTimeout(this.#retry);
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

function offline() {
  const message = "the hub is not running; start it with `strix hub start`";
  return new HubError({ kind: "Unavailable", code: "hub_offline", message });
}

export const hub = new Hub();
