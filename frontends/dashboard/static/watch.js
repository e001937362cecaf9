// Work that goes on only while it is of use.

import { hub } from "./hub.js";

const RETRY_MS = 1000;

/** A stream that is open while it is wanted, and is opened again when it breaks. */
export class Watch {
  #stop = null;

  /** `onMessage(result, reply, isFirst)`; `onError(error)`. */
  constructor(op, args, onMessage, onError = () => {}) {
    Object.assign(this, { op, args, onMessage, onError });
  }

  want(wanted) {
    if (wanted && !this.#stop) {
      this.#stop = new AbortController();
      this.#follow(this.#stop.signal);
    } else if (!wanted) {
      this.#stop?.abort();
      this.#stop = null;
    }
  }

  async #follow(signal) {
    while (!signal.aborted) {
      let count = 0;
      const onMessage = ({ result }, reply) => this.onMessage(result, reply, count++ === 0);
      try {
        await hub.call(this.op, this.args, { signal, onMessage });
      } catch (error) {
        if (signal.aborted) return;
        this.onError(error);
        if (error.kind !== "Unavailable") return;
      }
      await pause(RETRY_MS);
    }
  }
}

/** Run `work(signal)` whenever the tab is in view and the hub is up, until `lifetime` ends. */
export function whileSeen(lifetime, work) {
  let stop = null;
  const check = () => {
    const wanted = hub.online && !document.hidden && !lifetime.aborted;
    if (wanted && !stop) work((stop = new AbortController()).signal);
    if (!wanted) {
      stop?.abort();
      stop = null;
    }
  };
  hub.addEventListener("change", check, { signal: lifetime });
  document.addEventListener("visibilitychange", check, { signal: lifetime });
  lifetime.addEventListener("abort", check);
  check();
}

/** Follow a stream whose results are whole states. `show(state, error)` gets one or the other. */
export function followState(lifetime, op, show) {
  const watch = new Watch(
    op,
    {},
    (state) => show(state, null),
    (error) => error.isOutage || show(null, error),
  );
  whileSeen(lifetime, (signal) => {
    watch.want(true);
    signal.addEventListener("abort", () => watch.want(false));
  });
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
