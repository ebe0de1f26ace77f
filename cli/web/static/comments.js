// Comments on the lines of a diff. They stay in this browser until they are sent, and each is kept as it is typed.

import { all, element, keep, one, recall } from "./common.js";

// By the task that is on screen. While the link is lost, the address may be another's already.
const onScreen = () => one(".feedback")?.getAttribute("id");
const stored = (form = onScreen()) => recall(`comments ${form}`) ?? [];
const store = (comments, form = onScreen()) => keep(`comments ${form}`, comments.length ? comments : null);
const nameOf = ({ path, line, removed, code }) => JSON.stringify([path, line, removed, code]);
const without = (comment) => stored().filter((other) => nameOf(other) !== nameOf(comment));

export const written = () => stored().filter((comment) => comment.text.trim());

export function forget(form, sent) {
  const isSent = (comment) => sent.some((other) => nameOf(other) === nameOf(comment) && other.text === comment.text);
  store(stored(form).filter((comment) => comment.text.trim() && !isSent(comment)), form);
  show();
}

export function listen() {
  document.addEventListener("click", ({ target }) => target.matches(".line > button") && begin(target.parentNode));
  document.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !event.target.matches(".line > button")) return;
    event.preventDefault();
    const buttons = all(".line > button", event.target.closest(".lines"));
    buttons[buttons.indexOf(event.target) + step]?.focus();
  });
  one("#tray").onclick = () => {
    one(".feedback").scrollIntoView({ block: "center" });
    one(".feedback > textarea").focus({ preventScroll: true });
  };
  addEventListener("storage", show);
}

function placeOf(row) {
  const { path } = row.closest(".lines").dataset, removed = row.classList.contains("removed");
  return { path, line: Number(row.firstChild.textContent), removed, code: row.lastChild.textContent };
}

function rowOf(comment) {
  const lines = all(".lines").find((each) => each.dataset.path === comment.path);
  const rows = lines ? all(`[aria-label$="line ${comment.line}"]`, lines).map((button) => button.parentNode) : [];
  return rows.find((row) => nameOf(placeOf(row)) === nameOf(comment));
}

function begin(row) {
  if (!one(".feedback")) return;
  const place = placeOf(row), others = without(place);
  if (others.length === stored().length) store([...others, { ...place, text: "" }]);
  show();
  one("textarea", row.nextElementSibling).focus();
}

function editor(comment) {
  const label = `Your comment on line ${comment.line}`, id = `comment ${nameOf(comment)}`.replaceAll(" ", "_");
  const field = element("textarea", { value: comment.text, rows: 2, ariaLabel: label, placeholder: label, id });
  const box = element("div", { className: "comment" }, field, remover(comment));
  box.dataset.name = nameOf(comment);
  field.oninput = () => {
    store([...without(comment), { ...comment, text: field.value }]);
    summarise();
  };
  field.onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    box.previousElementSibling.firstChild.focus();
    if (!field.value.trim()) remove(comment);
  };
  return box;
}

function remove(comment) {
  store(without(comment));
  show();
}

function remover(comment) {
  const ariaLabel = `Remove the comment on line ${comment.line}`;
  const onclick = ({ target }) => {
    (target.closest(".comment")?.previousElementSibling.firstChild ?? one(".feedback > textarea")).focus();
    remove(comment);
  };
  return element("button", { type: "button", className: "quiet", ariaLabel, onclick }, "Remove");
}

// One whose line is in no diff on show is still in the list, and is still sent.
export function show() {
  const comments = new Map(stored().map((comment) => [nameOf(comment), comment]));
  for (const box of all(".comment")) {
    const comment = comments.get(box.dataset.name);
    if (!comments.delete(box.dataset.name)) box.remove();
    else if (box.firstChild.value !== comment.text) box.firstChild.value = comment.text;
  }
  for (const comment of comments.values()) rowOf(comment)?.after(editor(comment));
  summarise();
}

function summarise() {
  const list = one("#comments"), comments = list ? written() : [], shown = JSON.stringify(comments);
  one("#tray").hidden = !comments.length;
  one("#tray").textContent = `Review and send ${comments.length} comment${comments.length === 1 ? "" : "s"}`;
  if (!list || list.shown === shown) return;
  const item = (comment) => {
    const place = element("code", {}, `${comment.path}:${comment.line}`);
    return element("li", {}, element("p", {}, place, " ", comment.text), remover(comment));
  };
  list.replaceChildren(...comments.map(item));
  list.shown = shown;
}
