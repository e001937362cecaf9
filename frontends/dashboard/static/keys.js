// A browser's key presses as the hub's key names. The hub makes the bytes, by the program's modes.

const IS_MAC = /Mac|iPhone|iPad/.test(navigator.platform);
const CHARACTER_KEYS = { Enter: "enter", Tab: "tab", Escape: "esc", Backspace: "backspace" };
const NAVIGATION =
  /^(?:Arrow)?(Up|Down|Left|Right|Home|End|PageUp|PageDown|Insert|Delete|F[1-9]|F1[0-2])$/;
const CONTROLS = { " ": "space", 2: "@", 6: "^" };

/** The key's name, or null if it is text or the browser's to deal with. */
export function keyName(event) {
  const { key, code, ctrlKey, altKey, shiftKey } = event;
  if (event.metaKey || event.getModifierState("AltGraph")) return null;
  if (key === "Insert" && shiftKey) return null;
  const [ctrl, alt, shift] = [ctrlKey && "ctrl-", altKey && "alt-", shiftKey && "shift-"].map(
    (on) => on || "",
  );
  if (NAVIGATION.test(key)) return ctrl + alt + shift + key.match(NAVIGATION)[1].toLowerCase();
  if (key === "Tab") return ctrlKey ? null : `${shift}tab`;
  if (key === "Backspace") return `${ctrl}${alt}backspace`;
  if (Object.hasOwn(CHARACTER_KEYS, key)) return alt + CHARACTER_KEYS[key];
  if ([...key].length !== 1) return null;
  // On a Cyrillic or Greek layout, Ctrl-C is the key that has C on a Latin one.
  const latin = key > "~" && /^Key[A-Z]$/.test(code) ? code[3].toLowerCase() : key;
  if (!ctrlKey) return altKey && !IS_MAC ? `alt-${latin === " " ? "space" : latin}` : null;
  const pastes = latin.toLowerCase() === "v" && !IS_MAC;
  if (pastes || (shiftKey && /[a-z]/i.test(latin))) return null;
  const name = controlName(latin);
  return name && alt + name;
}

/** Ctrl with this character, if there is such a key. */
export function controlName(character) {
  const name = CONTROLS[character] ?? character.toLowerCase();
  return /^([a-z@[\\\]^_/?]|space)$/.test(name) ? `ctrl-${name}` : null;
}
