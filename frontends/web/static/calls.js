// Calls to the actions of a page. A message waits in the outbox until it has its reply, even across a reload, and is
// sent again with the same id on each new connection. The server then carries it out once.

import { randomHex } from "./handshake.js";
import { listen, send, socket } from "./socket.js";
import { table } from "./storage.js";

const OFFLINE = "You are offline; try again once the connection is back.";
const DROPPED = "The connection dropped before the answer came, so look whether it took effect.";
const outbox = table("outbox");
const waiting = new Map(); // by id: the function that resolves its call
// By id: the outbox items that this tab has sent. All tabs share the outbox, so another may take one out of it first.
const unanswered = new Map();
let onReply = null;

export const here = { address: "", cursor: {} }; // of the page on the screen

export function newCall(action, fields) {
  const { address, cursor } = here;
  return { type: "call", id: randomHex(8), address, action, fields, seq: cursor.seq, at: Date.now() };
}

export function call(action, fields = []) {
  if (!socket.isOnline) return Promise.resolve({ error: OFFLINE });
  const message = newCall(action, fields);
  send(message);
  return new Promise((resolve) => waiting.set(message.id, resolve));
}

// Sends `item.message` once it is safe in the outbox, and `onSaved` is done. Its `label` stands for it meanwhile.
export async function post(item, onSaved) {
  const { message } = item;
  message.inOutbox = true;
  if (new Blob([JSON.stringify(message)]).size > socket.maxBytes) throw new Error(socket.tooLarge);
  await outbox.put(message.id, item);
  await onSaved?.();
  unanswered.set(message.id, item);
  send(message);
  showOutbox();
}

export function onPostReply(listener) {
  onReply = listener;
}

async function settle(reply, item) {
  unanswered.delete(item.message.id);
  onReply(reply, item);
  await outbox.delete(item.message.id);
  showOutbox();
}

const inOrder = (items) => items.sort((one, other) => one.message.at - other.message.at);

export async function showOutbox() {
  const rows = inOrder(await outbox.all()).map(({ label }) =>
    Object.assign(document.createElement("li"), { textContent: label }),
  );
  document.getElementById("outbox").replaceChildren(...rows);
}

export async function resend() {
  const before = [...unanswered.values()];
  const items = inOrder(await outbox.all());
  for (const { message } of before) {
    const wasSettledElsewhere = !items.some((item) => item.message.id === message.id);
    if (wasSettledElsewhere) settle({}, { message });
  }
  for (const item of items) {
    unanswered.set(item.message.id, item);
    send(item.message);
  }
  showOutbox();
}

listen("reply", (reply) => {
  waiting.get(reply.id)?.(reply);
  waiting.delete(reply.id);
  if (unanswered.has(reply.id)) settle(reply, unanswered.get(reply.id));
});
listen("offline", () => {
  for (const resolve of waiting.values()) resolve({ error: DROPPED });
  waiting.clear();
});
