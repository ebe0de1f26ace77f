// Forms: what is typed in them is kept until it has been taken, and each acts once.

import * as comments from "./comments.js";
import { all, keep, notify, one, random, recall } from "./common.js";
import * as link from "./link.js";

// A button that has only just come under the finger is not the one that the finger was aimed at.
const STEADY_MS = 700, MOVED_PX = 12;
// The server would hang up on much more.
const MOST_CHARACTERS = 2000000;
// Later than this, what the person meant then may be the last thing that they want.
const AGAIN_MS = 60000;

const pending = new Map(), unsteady = new WeakMap(), returned = new Set();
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
    if (key !== "Enter" || !(ctrlKey || metaKey) || target.name !== "text") return;
    const [button, another] = all('[data-uses*="text!"]', target.form);
    if (another || button?.ariaDisabled) button.focus();
    else button?.click();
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
  const gone = update ? known.filter((field) => !field.isConnected).map(draftOf) : [];
  // Home has every entry. One may have been settled while no page was open.
  const unseen = one("[data-whole-inbox]") ? Object.keys(localStorage).filter((key) => /^draft \S+\.entry\./.test(key)) : [];
  const placed = [...fields().map(draftOf), ...[...pending.values()].flatMap(({ drafts }) => drafts)];
  for (const draft of [...gone, ...unseen]) if (!placed.includes(draft)) giveBack(draft);
  if (!update) return;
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

// Text whose form has gone is kept until the person has dismissed it.
function giveBack(draft, why = "That has been settled.") {
  const typed = recall(draft), nonce = `nonce ${draft.split(" ")[1]}`;
  if (!typed || returned.has(draft)) return false;
  const dismissed = () => {
    [draft, nonce].forEach((name) => keep(name, null));
    returned.delete(draft);
  };
  returned.add(draft);
  notify(`${why} You had typed:`, { typed, dismissed });
  return true;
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
  if (question && !(await agrees(question, button.textContent))) return;
  if (!link.live) return notify("There is no link just now, so nothing was sent. What you typed is kept.");
  // Words that are sent again after a reload must still count once. A plain button has nothing to send again.
  const nonce = `nonce ${form.getAttribute("id")}`;
  Object.assign(act, { number: ++numbers, nonce: (uses.includes("!") && recall(nonce)) || random() });
  if (uses.includes("!")) keep(nonce, act.nonce);
  form.ariaBusy = "true";
  pending.set(act.number, { act, form, used, nonce, at: Date.now(), drafts: used.map(draftOf) });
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
export function sendAgain() {
  const text = "The link was lost, so your last action may not have arrived. Look, and do it again if you still want it.";
  for (const [number, { act, at }] of pending) {
    if (Date.now() - at < AGAIN_MS) link.send(act);
    else finish({ number, text });
  }
}

export function finish({ number, ok, text }) {
  if (!pending.has(number)) return;
  const { act, form, used, nonce, drafts } = pending.get(number);
  pending.delete(number);
  form.ariaBusy = null;
  all("[data-do]", form).forEach(steady);
  if (!ok && !form.isConnected && drafts.some((draft) => giveBack(draft, text))) return;
  notify(text, { ok });
  if (!ok) return;
  keep(nonce, null);
  used.forEach((field, at) => {
    if (!field.matches("textarea") || field.value !== act[field.name]) return; // They may have typed on meanwhile.
    field.value = field.defaultValue;
    keep(drafts[at], null);
    fields().filter((twin) => draftOf(twin) === drafts[at]).forEach((twin) => (twin.value = twin.defaultValue));
  });
  if (act.comments) comments.forget(form.getAttribute("id"), act.comments);
  form.closest("details")?.removeAttribute("open");
}
