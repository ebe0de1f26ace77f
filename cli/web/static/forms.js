// Forms: what is typed in them is kept until it has been taken, and each acts once.

import * as comments from "./comments.js";
import { all, keep, notify, one, random, recall } from "./common.js";
import * as link from "./link.js";

// A button that has only just come under the finger is not the one that the finger was aimed at.
const STEADY_MS = 700, MOVED_PX = 12;
// The server would hang up on much more.
const MOST_CHARACTERS = 2000000;

const pending = new Map(), unsteady = new WeakMap();
let numbers = 0;

const draftOf = (field) => `draft ${field.form.getAttribute("id")} ${field.name}`;
const fields = (root) => all("form[data-pair] :is(textarea, select)[name]", root);
const isTyped = (field) => field.matches("textarea") && field.value !== field.defaultValue;

export function listen() {
  document.addEventListener("input", ({ target }) => {
    if (target.name && target.form?.dataset.pair) {
      keep(draftOf(target), target.value === target.defaultValue ? null : target.value);
    }
  });
  document.addEventListener("submit", (event) => {
    if (!event.target.dataset.pair) return;
    event.preventDefault();
    if (!event.submitter.ariaDisabled) submit(event.target, event.submitter);
  });
  document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
    const button = key === "Enter" && (ctrlKey || metaKey) && target.form && one('[data-uses*="text!"]', target.form);
    if (button && target.name === "text") submit(target.form, button);
  });
}

// Runs `change`, which draws the screen. An `update` is one that the person did not ask for.
export function around(change, update) {
  const aim = (button) => `${button.dataset.do} ${button.dataset.target} ${button.form.dataset.shown}`;
  const top = (button) => button.getBoundingClientRect().top;
  const before = new Map(all("[data-do]").map((button) => [button, [aim(button), top(button)]]));
  const known = fields();
  change();
  for (const field of fields().filter((field) => !known.includes(field))) restore(field);
  if (!update) return;
  for (const field of known.filter((field) => !field.isConnected && isTyped(field))) {
    const isOnItsWay = [...pending.values()].some(({ used }) => used.includes(field));
    if (!isOnItsWay) orphan(field);
  }
  for (const button of all("[data-do]")) {
    const [aimed, stood] = before.get(button) ?? [];
    if (aimed !== aim(button) || Math.abs(stood - top(button)) > MOVED_PX) steady(button);
  }
}

function restore(field) {
  const draft = recall(draftOf(field));
  if (draft === null) return;
  field.value = draft;
  field.closest("details")?.setAttribute("open", "");
}

function orphan(field, why = "That has been settled.") {
  notify(`${why} What you had typed was not sent:`, { typed: field.value });
}

function steady(button) {
  button.ariaDisabled = "true";
  clearTimeout(unsteady.get(button));
  unsteady.set(button, setTimeout(() => (button.ariaDisabled = null), STEADY_MS));
}

async function submit(form, button) {
  if (form.ariaBusy) return;
  const { do: verb, target, uses, confirm: question } = button.dataset, names = uses.replace("!", "").split(" ");
  const used = fields(form).filter((field) => names.includes(field.name));
  const act = { type: "act", do: verb, target, pair: form.dataset.pair, shown: form.dataset.shown ?? "" };
  for (const field of used) if (isTyped(field) || field.matches("select")) act[field.name] = field.value;
  if (names.includes("comments")) act.comments = comments.written();
  if (uses.includes("!") && !act.text?.trim() && !act.comments?.length) {
    notify("Write something first.", { ok: true });
    return used[0].focus();
  }
  if (JSON.stringify(act).length > MOST_CHARACTERS) return notify("That is too long to send. Put it in a file.");
  const path = location.pathname;
  if (question && !(await agrees(question, button.textContent))) return;
  if (!link.live) return notify("There is no link just now, so nothing was sent. What you typed is kept.");
  // Words that are sent again after a reload must still count once. A plain button has nothing to send again.
  const nonce = `nonce ${form.getAttribute("id")}`;
  Object.assign(act, { number: ++numbers, nonce: (uses.includes("!") && recall(nonce)) || random() });
  if (uses.includes("!")) keep(nonce, act.nonce);
  form.ariaBusy = "true";
  pending.set(act.number, { act, form, used, nonce, path, drafts: used.map(draftOf) });
  link.send(act);
  link.check();
}

function agrees(question, label) {
  const dialog = one("#confirm"), yes = one(".primary", dialog);
  one("#question").textContent = question;
  yes.textContent = label;
  dialog.returnValue = "";
  dialog.showModal();
  yes.disabled = true; // The second half of a double tap must not be the answer.
  setTimeout(() => (yes.disabled = false), STEADY_MS / 2);
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

// Those that the lost link may not have carried. The daemon knows a repeat by its key.
export const sendAgain = () => pending.forEach(({ act }) => link.send(act));

export function finish({ number, ok, text }) {
  if (!pending.has(number)) return;
  const { act, form, used, nonce, path, drafts } = pending.get(number);
  pending.delete(number);
  form.ariaBusy = null;
  all("[data-do]", form).forEach(steady);
  const lost = !ok && !form.isConnected && used.find(isTyped);
  if (lost) return orphan(lost, text);
  notify(text, { ok });
  if (!ok) return;
  keep(nonce, null);
  used.forEach((field, at) => {
    if (!field.matches("textarea") || field.value !== act[field.name]) return; // They may have typed on meanwhile.
    field.value = field.defaultValue;
    keep(drafts[at], null);
    fields().filter((twin) => draftOf(twin) === drafts[at]).forEach((twin) => (twin.value = twin.defaultValue));
  });
  if (act.comments) comments.forget(path, act.comments);
  form.closest("details")?.removeAttribute("open");
}
