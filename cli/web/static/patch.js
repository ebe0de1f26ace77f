// Brings the screen up to date in place, so that focus, selection, scrolling and typed text all stay.

import { all, one } from "./common.js";

// The person, or this script, has set these.
const OWN_ATTRIBUTES = ["open", "aria-disabled", "aria-busy"];
const LINE_PX = 22;

export function patch(root, html, parts) {
  const fresh = document.createElement("template");
  fresh.innerHTML = html;
  patchChildren(root, fresh.content);
  for (const [key, content] of Object.entries(parts)) {
    for (const place of all(`[data-part="${key}"]:empty`, root)) fill(place, content);
  }
}

function fill(place, content) {
  place.innerHTML = content;
  for (const group of place.children) group.style.containIntrinsicHeight = `auto ${group.children.length * LINE_PX}px`;
  one(".line button", place)?.setAttribute("tabindex", "0");
}

// A form's `id` property would be its field of that name.
const idOf = (node) => node.getAttribute?.("id") ?? "";

function patchChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map(idOf));
  const named = new Map(), unnamed = [];
  for (const node of [...old.childNodes]) {
    if (!idOf(node)) unnamed.push(node);
    else if (wanted.has(idOf(node))) named.set(idOf(node), node);
    else node.remove();
  }
  const kept = [...fresh.childNodes].map((node) => {
    const at = idOf(node) ? -1 : unnamed.findIndex((other) => other.nodeName === node.nodeName);
    const match = at < 0 ? named.get(idOf(node)) : unnamed.splice(at, 1)[0];
    if (match) patchNode(match, node);
    return match ?? node;
  });
  unnamed.forEach((node) => node.remove());
  let next = old.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

function patchNode(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN_ATTRIBUTES.includes(name) || old.getAttribute(name) === value) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
    if (name === "value" && old.type === "search") old.value = value;
  }
  if (!old.matches("[data-part], [data-own], time")) patchChildren(old, fresh);
}

// Runs `change`, and keeps what the person is typing in or reading where it was.
export function inPlace(change) {
  const focused = document.activeElement, { id, selectionStart, selectionEnd } = focused;
  const page = document.documentElement;
  const follows = one("[data-tail]") && scrollY + innerHeight >= page.scrollHeight - 40;
  const inSight = (node) => {
    const { top, bottom } = node.getBoundingClientRect();
    return bottom > 0 && top < innerHeight && !node.closest(".top, .composer");
  };
  const reading = scrollY > 0 ? all("main [id]").filter((node) => inSight(node) && !one("[id]", node)) : [];
  const anchors = [...(focused.matches("textarea") && inSight(focused) ? [focused] : []), ...reading];
  const tops = anchors.map((node) => node.getBoundingClientRect().top);
  change();
  if (document.activeElement !== focused && focused !== document.body) {
    const heir = focused.isConnected ? focused : id && document.getElementById(id);
    (heir || one("main"))?.focus({ preventScroll: true });
    if (heir && selectionStart != null) heir.setSelectionRange(selectionStart, selectionEnd);
  }
  const at = anchors.findIndex((node) => node.isConnected);
  if (follows) scrollTo(0, page.scrollHeight);
  else if (at >= 0) scrollBy(0, anchors[at].getBoundingClientRect().top - tops[at]);
}
