// The parts that every view is made of.

import { fill, h } from "./dom.js";
import { hub } from "./hub.js";
import { icon } from "./icons.js";
import { explanation } from "./words.js";

const TOAST_MS = 6000;
const COPIED_MS = 1500;

/** `kind` is a class such as ".primary". A failure of `action` becomes a toast. */
export function button(label, action, { kind = "", symbol, ...attributes } = {}) {
  let busy = false;
  const onclick = async (event) => {
    // A double click does a thing once, but presses a key twice.
    if (busy && event.detail > 1 && kind !== ".key") return;
    busy = true;
    try {
      await action(event);
    } catch (error) {
      toast(error);
    }
    busy = false;
  };
  const content = [symbol && icon(symbol), h("span", label)];
  return h(`button${kind}`, { type: "button", onclick, ...attributes }, content);
}

/** The second half of a double click must not land on what the first has put in its place. */
export function ignoreStrayClicks() {
  let first = null;
  const check = (event) => {
    const control = event.target.closest("button, a");
    if (event.detail <= 1) first = control;
    else if (first && control && control !== first && !control.matches(".key")) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  addEventListener("click", check, { capture: true });
}

export function heading(title, subtitle, ...actions) {
  const words = h("", h("h1", title), h("p.subtle", subtitle));
  return h("header.heading", words, h(".actions", actions));
}

export function empty(symbol, title, ...content) {
  return h(".empty", icon(symbol), h("h2", title), content);
}

export function problem(error) {
  return error && untilHubIsBack(error, h("p.problem", { role: "alert" }, explanation(error)));
}

function untilHubIsBack(error, element) {
  if (error.code !== "hub_offline") return element;
  const check = () => {
    if (!hub.online) return hub.addEventListener("change", check, { once: true });
    fill(element, "The hub was away just then, and is back now.");
  };
  check();
  return element;
}

/** A line to run in a terminal, with a way to copy it. */
export function command(text) {
  const copy = async ({ currentTarget }) => {
    await navigator.clipboard.writeText(text);
    fill(currentTarget.lastChild, "Copied");
    setTimeout(() => fill(currentTarget.lastChild, "Copy"), COPIED_MS);
  };
  return h(".command", h("code", text), button("Copy", copy, { kind: ".plain", symbol: "copy" }));
}

export function field(label, attributes, hint) {
  const typed = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const input = h("input", { ...typed, ...attributes });
  return h(".field", h("label", h("span", label), input), hint && h("p.subtle", hint));
}

/** What is typed in `input` outlasts a change of view and a reload. Gives a way to erase it. */
export function keepDraft(input, name) {
  const key = `strix.draft.${name}`;
  input.value = sessionStorage.getItem(key) ?? "";
  input.addEventListener("input", () => sessionStorage.setItem(key, input.value));
  return () => {
    input.value = "";
    sessionStorage.removeItem(key);
  };
}

/** `options` are `[value, text]`. */
export function choice(label, name, options, chosen) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h(".field", h("label", h("span", label), h("select", { name }, options.map(option))));
}

/** `submit` gets the values by name. If it fails, the form says why and keeps what was typed. */
export function form(fields, action, submit, ...otherButtons) {
  const trouble = h("");
  const go = h("button.primary", action);
  let busy = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (busy) return;
    go.ariaBusy = busy = true;
    fill(trouble);
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
    } catch (error) {
      fill(trouble, problem(error));
    }
    go.ariaBusy = busy = false;
  };
  return h("form", { onsubmit }, fields, trouble, h(".actions", otherButtons, go));
}

/** A modal dialog. `show` replaces what is in it, and `signal` ends when it closes. */
export function dialog(title) {
  const body = h("");
  const element = h("dialog", { "aria-label": title }, h("h2", title), body);
  const lifetime = new AbortController();
  const close = () => element.close();
  element.addEventListener("close", () => {
    lifetime.abort();
    element.remove();
  });
  document.body.appendChild(element).showModal();
  return {
    close,
    signal: lifetime.signal,
    cancel: (label = "Cancel") => button(label, close),
    show(...content) {
      fill(body, ...content);
      (body.querySelector("textarea, input") ?? body.querySelector("button"))?.focus();
    },
  };
}

/** Ask before something that cannot be undone. */
export function confirm(title, explanation, action, work) {
  const box = dialog(title);
  const asking = form([h("p", explanation)], action, () => work().then(box.close), box.cancel());
  asking.querySelector(".primary").classList.add("danger");
  box.show(asking);
}

export function toast(error) {
  document.querySelector(".toast")?.remove();
  const element = untilHubIsBack(error, h(".toast", { role: "alert" }, explanation(error)));
  (document.querySelector("dialog") ?? document.body).append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}
