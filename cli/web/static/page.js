// The page: which screen it shows, and whether that is up to date. The server draws every screen.

import * as comments from "./comments.js";
import { all, notify, one } from "./common.js";
import * as forms from "./forms.js";
import * as link from "./link.js";
import { inPlace, patch } from "./patch.js";

const TIMES_MS = 20000;

// `arrival` is set from a change of address until its first drawing.
let number = 0, arrival = { top: history.state?.top };

function clock(date) {
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString([], { hour: "2-digit", minute: "2-digit", ...day });
}

function writeTimes() {
  for (const time of all("time")) {
    const date = new Date(time.dataset.at * 1000), { form } = time.dataset;
    const minutes = Math.floor(Math.max(Date.now() - date, 0) / 60000), hours = Math.floor(minutes / 60);
    const span = hours >= 48 ? `${Math.floor(hours / 24)} days` : hours ? `${hours} h` : `${minutes} min`;
    const words = form === "clock" ? clock(date) : !minutes ? "just now" : form === "ago" ? `${span} ago` : `for ${span}`;
    if (time.textContent !== words) time.textContent = words;
  }
}

function ask() {
  link.send({ type: "show", address: location.pathname + location.search, number: ++number });
}

function go(address, stay) {
  const isNear = new URL(address, location).pathname === location.pathname;
  rememberPlace();
  history[address === location.pathname + location.search ? "replaceState" : "pushState"](null, "", address);
  arrival = { stay: stay || (isNear && !one("[data-tail]")), focus: !isNear };
  ask();
  link.check();
}

function rememberPlace() {
  if (!arrival) history.replaceState({ top: scrollY }, "");
}

function arrive({ top, focus }) {
  if (focus) one("main").focus({ preventScroll: true });
  scrollTo(0, top ?? (one("[data-tail]") ? document.documentElement.scrollHeight : 0));
}

function screen({ number: answered, title, html, parts }) {
  if (answered !== number) return;
  const draw = () => {
    patch(one("#app"), html, parts);
    writeTimes();
    comments.show();
  };
  forms.around(() => (arrival && !arrival.stay ? draw() : inPlace(draw)), !arrival);
  if (arrival && !arrival.stay) arrive(arrival);
  [document.title, arrival] = [title, null];
  one("#offline").textContent = "";
  document.body.classList.remove("stale");
}

function lost() {
  if (one("#offline").textContent) return;
  document.body.classList.add("stale");
  const since = one("main") ? `Out of date since ${clock(new Date(link.heardAt))}.` : "No answer. Is abg web running?";
  one("#offline").textContent = `${since} Reconnecting…`;
}

// Only a server that has proved itself can have this browser forget what it holds.
function refused(why, { revoked } = {}) {
  if (revoked) localStorage.clear();
  one("#app").replaceChildren(one("#locked").content.cloneNode(true));
  one("h1").textContent = why;
  document.title = "AgentBridge";
  one("#offline").textContent = one("#toasts").textContent = "";
  one("#confirm").close();
  comments.show();
  document.body.classList.remove("stale");
}

document.addEventListener("click", async (event) => {
  const anchor = event.target.closest("a[href^='/']"), copier = event.target.closest("[data-copy]");
  if (anchor || !event.target.closest("#switch")) one("#switch")?.removeAttribute("open");
  if (anchor && !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    go(anchor.getAttribute("href"), "stay" in anchor.dataset);
  } else if (copier) {
    await navigator.clipboard.writeText(copier.dataset.copy);
    notify("Copied.", { ok: true });
  }
});

document.addEventListener("keyup", ({ key, target }) => {
  const menu = one("#switch[open]");
  if (!menu || (key !== "Escape" && menu.contains(target))) return;
  menu.open = false;
  if (key === "Escape") one("summary", menu).focus();
});

document.addEventListener("submit", (event) => {
  if (!event.target.matches("[role=search]")) return;
  event.preventDefault();
  const words = event.target.elements.q.value.trim();
  go(location.pathname + (words && `?${new URLSearchParams({ q: words })}`));
});

addEventListener("popstate", ({ state }) => {
  arrival = { top: state?.top, focus: true };
  ask();
});
addEventListener("scrollend", rememberPlace);
// The person may have merged a branch meanwhile, which no event tells.
document.addEventListener("visibilitychange", () => (document.hidden ? rememberPlace() : ask()));

history.scrollRestoration = "manual";
setInterval(writeTimes, TIMES_MS);
forms.listen();
comments.listen();
link.start({
  screen,
  lost,
  refused,
  done: forms.finish,
  welcome() {
    ask();
    forms.sendAgain();
  },
});
