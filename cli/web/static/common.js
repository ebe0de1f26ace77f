// What the page's modules share: finding and making elements, what is kept in the browser, and notices.

const TOAST_MS = 4000;

export const one = (selector, root = document) => root.querySelector(selector);
export const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Children that are strings become text, never markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const hex = (bytes) => [...new Uint8Array(bytes)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
export const random = () => hex(crypto.getRandomValues(new Uint8Array(16)));

// localStorage, since a cookie would also go to every other port of this machine.
export const recall = (name) => JSON.parse(localStorage.getItem(name));
export const keep = (name, value) =>
  value == null ? localStorage.removeItem(name) : localStorage.setItem(name, JSON.stringify(value));

// Good news goes by itself. Anything else stays until it is dismissed, and `typed` text with it.
export function notify(text, { ok = false, typed = "", dismissed = () => {} } = {}) {
  const words = text.split("`").map((piece, index) => (index % 2 ? element("code", {}, piece) : piece));
  const toast = element("div", { className: `toast ${ok ? "ok" : "trouble"}` }, element("p", {}, ...words));
  if (typed) toast.append(element("pre", { tabIndex: 0 }, typed));
  const onclick = () => {
    toast.remove();
    one("main")?.focus({ preventScroll: true });
    dismissed();
  };
  if (ok) setTimeout(() => toast.remove(), TOAST_MS + 40 * text.length);
  else toast.append(element("button", { onclick }, "Dismiss"));
  all("#toasts .toast:not(:has(pre))").forEach((older) => older.remove());
  one("#toasts").append(toast);
}
