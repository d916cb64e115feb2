// Calls to the actions of a page. A message waits in the outbox until it has its reply, even across a reload, and is
// sent again with the same id on each new connection. The server then carries it out once.

import { randomHex } from "./handshake.js";
import { listen, send, socket } from "./socket.js";
import { table } from "./storage.js";

const OFFLINE = "You are offline; try again once the connection is back.";
const DROPPED = "The connection dropped before the answer came, so look whether it took effect.";
const outbox = table("outbox");
const waiting = new Map(); // by id: the function that resolves its call

export const here = { address: "", cursor: {} }; // of the page on the screen

export function newCall(action, fields) {
  return { type: "call", id: randomHex(8), address: here.address, action, fields, seq: here.cursor.seq };
}

export function call(action, fields = []) {
  if (!socket.isOnline) return Promise.resolve({ error: OFFLINE });
  const message = newCall(action, fields);
  send(message);
  return new Promise((resolve) => waiting.set(message.id, resolve));
}

// Sends a message once it is safe in the outbox, and `onSaved` is done. If it is refused, `draft` goes back.
export async function post(message, draft, onSaved) {
  if (new Blob([JSON.stringify(message)]).size > socket.maxBytes) {
    throw new Error(`The message is over the limit of ${socket.maxBytes >> 20} MiB; give the model a path instead.`);
  }
  await outbox.put(message.id, { message, draft, at: Date.now() });
  await onSaved();
  send(message);
  showOutbox();
}

export function onPostReply(listener) {
  listen("reply", async (reply) => {
    const posted = reply.id && (await outbox.get(reply.id));
    if (!posted) return;
    listener(reply, posted);
    await outbox.delete(reply.id);
    showOutbox();
  });
}

async function unsent() {
  return (await outbox.all()).sort((one, other) => one.at - other.at);
}

export async function showOutbox() {
  const items = (await unsent()).map(({ draft }) =>
    Object.assign(document.createElement("li"), { textContent: draft.text.slice(0, 200) || "An image" }),
  );
  document.getElementById("outbox").replaceChildren(...items);
}

export async function resend() {
  for (const { message } of await unsent()) send(message);
}

listen("reply", (reply) => {
  waiting.get(reply.id)?.(reply);
  waiting.delete(reply.id);
});
listen("offline", () => {
  for (const resolve of waiting.values()) resolve({ error: DROPPED });
  waiting.clear();
});
