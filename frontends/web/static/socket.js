// The WebSocket. It reconnects by itself, and notices a connection that died while the device slept.
// `socket` fires "online", "offline", and an event for each type of message in protocol.py.

import { answerChallenge, deviceKey, randomHex } from "./handshake.js";

const SIGNED_OUT = 4401;
const PING_MS = 15000;
const PATIENCE_MS = 8000;
const MAX_RETRY_MS = 2000;

export const socket = new EventTarget();
socket.isOnline = false;
socket.maxBytes = Infinity;

let current = null;
let retryMs = 100;
let retryTimer = 0;
let silenceTimer = 0;

export function send(message) {
  if (socket.isOnline) current.send(JSON.stringify(message));
}

export function listen(type, listener) {
  socket.addEventListener(type, (event) => listener(event.detail));
}

function emit(type, detail) {
  socket.dispatchEvent(new CustomEvent(type, { detail }));
}

export async function connect() {
  const key = await deviceKey();
  if (current) return;
  if (!key) return drop(SIGNED_OUT);
  const nonce = randomHex(32);
  const link = new WebSocket(`${location.origin.replace("http", "ws")}/socket`);
  current = link;
  expectMessage();
  link.onopen = () => link.send(nonce);
  link.onclose = (event) => drop(event.code);
  link.onmessage = async (event) => {
    link.onmessage = null;
    const proof = await answerChallenge(key, nonce, event.data);
    if (link !== current) return;
    if (!proof) return drop(SIGNED_OUT);
    link.onmessage = (next) => receive(JSON.parse(next.data));
    link.send(proof);
  };
}

function receive(message) {
  clearTimeout(silenceTimer);
  silenceTimer = 0;
  if (message.type !== "hello") return emit(message.type, message);
  if (socket.isOnline) return;
  if (message.version !== document.documentElement.dataset.version) return location.reload();
  socket.isOnline = true;
  socket.maxBytes = message.maxBytes;
  socket.tooLarge = message.tooLarge;
  retryMs = 100;
  document.body.dataset.connection = "online";
  emit("online");
}

async function drop(code) {
  if (current) {
    current.onopen = current.onclose = current.onmessage = null;
    current.close();
  }
  current = null;
  socket.isOnline = false;
  clearTimeout(silenceTimer);
  clearTimeout(retryTimer);
  silenceTimer = 0;
  retryMs = Math.min(retryMs * 1.5, MAX_RETRY_MS);
  retryTimer = setTimeout(connect, retryMs);
  if (document.body.dataset.connection !== "signed-out") document.body.dataset.connection = "offline";
  emit("offline");
  // A script is not told why a socket was refused, so an ordinary request finds that out.
  const isSignedOut = code === SIGNED_OUT || (await fetch("/", { method: "HEAD" }).catch(() => null))?.status === 401;
  if (isSignedOut && !socket.isOnline) {
    document.body.dataset.connection = "signed-out";
    emit("signed-out");
  }
}

function expectMessage() {
  if (silenceTimer) return;
  const unsent = current.bufferedAmount;
  silenceTimer = setTimeout(() => {
    silenceTimer = 0;
    if (current.bufferedAmount < unsent) expectMessage(); // a large message is still on its way
    else drop();
  }, PATIENCE_MS);
}

function check() {
  if (!current) return connect();
  send({ type: "ping" });
  expectMessage();
}

setInterval(check, PING_MS);
for (const type of ["online", "offline", "pageshow"]) addEventListener(type, check);
document.addEventListener("visibilitychange", check);
