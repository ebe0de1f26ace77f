// The socket: getting in, noticing that it is lost, and getting in again.

import { hex, keep, random, recall } from "./common.js";

const REFUSALS = { 4400: "This link was used already, or has expired", 4401: "This device is no longer paired" };
const FIRST_RETRY_MS = 300, LAST_RETRY_MS = 5000;
// A phone that changes its network is not told that the socket is dead.
const PING_MS = 30000, ANSWER_MS = 8000;

let socket, listener, retry, silence, version;
let code = "", delay = FIRST_RETRY_MS;
export let live = false, heardAt = 0;

const sha256 = async (text) => hex(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text)));

// `on` has a method for each type of message, and `lost` and `refused`.
export function start(on) {
  listener = on;
  addEventListener("hashchange", connect);
  addEventListener("storage", (event) => event.key === "device" && !live && connect());
  addEventListener("online", check);
  addEventListener("offline", check);
  document.addEventListener("visibilitychange", check);
  setInterval(check, PING_MS);
  connect();
}

export function send(message) {
  if (live) socket.send(JSON.stringify(message, (_, value) => value?.toWellFormed?.() ?? value));
}

export function check() {
  if (document.hidden) return;
  if (live) {
    send({ type: "ping" });
    silence ??= setTimeout(lose, ANSWER_MS);
  } else if (retry) connect();
}

function hangUp() {
  clearTimeout(retry);
  clearTimeout(silence);
  if (socket) socket.onclose = socket.onmessage = socket.onopen = null;
  socket?.close();
  [live, retry, silence] = [false, null, null];
}

function lose() {
  hangUp();
  retry = setTimeout(connect, delay);
  delay = Math.min(2 * delay, LAST_RETRY_MS);
  listener.lost();
}

function connect() {
  hangUp();
  if (location.hash.length > 1) {
    code = location.hash.slice(1);
    history.replaceState(history.state, "", location.pathname + location.search);
  }
  const known = recall("device"), nonce = random();
  if (!code && !known) return listener.refused("This browser is not paired yet");
  const mine = (socket = new WebSocket(`${location.origin.replace("http", "ws")}/socket`));
  const say = (message) => mine.send(JSON.stringify(message));
  let trusted = Boolean(code); // A link has only just loaded this page from that very server.
  silence = setTimeout(lose, ANSWER_MS);
  mine.onopen = () => say(code ? { type: "pair", code, ...known } : { type: "hello", device: known.device, nonce });
  mine.onclose = (event) => {
    if (!(event.code in REFUSALS)) return lose();
    hangUp();
    code = "";
    listener.refused(REFUSALS[event.code], { revoked: event.code === 4401 && trusted });
  };
  mine.onmessage = async ({ data }) => {
    const message = JSON.parse(data);
    if (message.type === "proof") {
      trusted = message.proof === (await sha256(`${nonce} ${location.origin} ${await sha256(known.token)}`));
      return trusted ? say({ type: "token", token: known.token }) : lose();
    }
    if (!trusted) return lose();
    clearTimeout(silence);
    [silence, heardAt] = [null, Date.now()];
    if (message.type === "welcome") {
      keep("device", { device: message.device, token: message.token });
      if ((version ??= message.version) !== message.version) return location.reload();
      [live, code, delay] = [true, "", FIRST_RETRY_MS];
    }
    listener[message.type]?.(message);
  };
}
