// Turns clicks, forms and keys into calls, and does what the replies say. The server's HTML says which:
//
//   data-action, data-fields   a call; of a form, with its fields and its button's
//   data-confirm               asks first
//   data-outbox                the form is a message, which must arrive once even if the connection drops
//   data-query                 the form's fields are the address's query
//   data-key                   the key that clicks it

import { call, here, newCall, onPostReply, post } from "./calls.js";
import * as drafts from "./drafts.js";
import { closeSuggestions } from "./editor.js";
import { allowNotifications, confirm, setTheme, toast } from "./notices.js";
import { go, setQuery } from "./router.js";
import * as scroll from "./scroll.js";
import { listen } from "./socket.js";

const TYPING_MS = 120;
let typingTimer = 0;
const postedForms = new Map(); // by the id of its call: the function that frees a form again
let sending = Promise.resolve(); // keeps messages in order

async function applyReply(reply, address) {
  if (reply.error) toast(reply.error, "error");
  if (reply.notice) toast(reply.notice);
  if (reply.draft) await drafts.giveBack({ ...reply.draft, key: reply.draft.session });
  if (reply.go && address === here.address) go(reply.go);
  if (reply.copy) await copy(reply.copy);
  if (reply.download) {
    const href = URL.createObjectURL(new Blob([reply.download.text]));
    Object.assign(document.createElement("a"), { href, download: reply.download.name }).click();
    URL.revokeObjectURL(href);
  }
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied");
  } catch {
    toast("The browser did not allow copying.", "error");
  }
}

// Runs the work for a button or form once at a time.
async function whileBusy(element, work) {
  if (element.ariaBusy) return;
  if (element.dataset.confirm && !(await confirm(element.dataset.confirm, element.textContent))) return;
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    toast(error.message, "error");
  }
  element.ariaBusy = null;
}

async function act(action, fields) {
  const { address } = here;
  const reply = await call(action, fields);
  await applyReply(reply, address);
  return !reply.error;
}

// The editor is free for the next message at once. Its saved draft stays until this one is in the outbox.
function sendMessage(form, fields) {
  const field = form.querySelector("textarea");
  const message = newCall(form.dataset.action, fields);
  const draft = { key: field.dataset.draft, text: field.value };
  field.value = "";
  closeSuggestions(field);
  scroll.toEnd();
  sending = sending.then(async () => {
    try {
      const images = await drafts.imagesOf(draft.key);
      if (field.required && !draft.text.trim() && !images.length) return;
      message.fields.push(...images.map((url) => ["image", url]));
      const label = draft.text.slice(0, 200) || "An image";
      await post({ message, label, draft: { ...draft, images } }, () => drafts.clearSent(field));
    } catch (error) {
      toast(error.message, "error");
      await drafts.giveBack(draft);
    }
  }).catch(reportError);
}

// A form without an editor keeps its text, and is busy, until the message has landed.
async function postForm(form, fields) {
  const message = newCall(form.dataset.action, fields);
  const answered = new Promise((resolve) => postedForms.set(message.id, resolve));
  await post({ message, label: form.ariaLabel, typed: drafts.typedIn(form) });
  await answered;
}

async function submit(form, fields) {
  const typed = drafts.typedIn(form);
  if (await act(form.dataset.action, fields)) typed.forEach(drafts.forget);
}

function search(form) {
  setQuery(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
}

// Goes on from wherever the focus is, which may be a button within a row.
function moveAmongRows(isDown) {
  const rows = [...document.querySelectorAll("#content [data-row]")];
  const side = isDown ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  if (!isDown) rows.reverse();
  (rows.find((row) => document.activeElement.compareDocumentPosition(row) & side) ?? rows[0])?.focus();
}

document.addEventListener("click", (event) => {
  const element = event.target.closest("a[href], button");
  if (!element) return;
  const { action, fields, focus, theme } = element.dataset;
  const opensElsewhere = element.target || event.ctrlKey || event.metaKey || event.shiftKey;
  if (element.origin === location.origin && !opensElsewhere) {
    event.preventDefault();
    go(element.pathname + element.search);
  } else if (action) {
    if (action === "toggle") scroll.stopFollowing();
    whileBusy(element, () => act(action, [...new URLSearchParams(fields)]));
  } else if (focus) document.querySelector(focus).focus();
  else if (theme) setTheme(theme);
  else if (element.matches(".copy")) copy(element.parentNode.querySelector("code").textContent);
  else if (element.matches(".picture")) element.classList.toggle("whole");
  else if (element.matches(".allow-notifications")) allowNotifications();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method === "dialog") return;
  event.preventDefault();
  const fields = [...new FormData(form, event.submitter)].map(([name, value]) => [name, value.toWellFormed()]);
  if ("query" in form.dataset) search(form);
  else if (!("outbox" in form.dataset)) whileBusy(form, () => submit(form, fields));
  else if (form.querySelector(".editor")) sendMessage(form, fields);
  else whileBusy(form, () => postForm(form, fields));
});

document.addEventListener("input", ({ target }) => {
  clearTimeout(typingTimer);
  const { form } = target;
  if (form && "query" in form.dataset) typingTimer = setTimeout(() => form.isConnected && search(form), TYPING_MS);
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const hasModifier = event.ctrlKey || event.metaKey;
  if (event.defaultPrevented || document.querySelector("dialog[open]")) return;
  if (target.matches("input:not([type=radio], [type=checkbox]), textarea, select")) {
    if (key === "Enter" && hasModifier) target.form?.requestSubmit();
    if (key === "Escape") target.blur();
    return;
  }
  if (hasModifier || event.altKey) return;
  const shortcut = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (key === "j" || key === "k") moveAmongRows(key === "j");
  else if (shortcut?.matches("textarea")) shortcut.focus();
  else if (shortcut) shortcut.click();
  else return;
  event.preventDefault();
});

listen("reply", (reply) => reply.id || applyReply(reply, here.address));
onPostReply(async (reply, { message, draft, typed = [] }) => {
  postedForms.get(message.id)?.();
  postedForms.delete(message.id);
  if (!reply.error) typed.forEach(drafts.forget);
  else if (draft) await drafts.giveBack(draft);
  await applyReply(reply, message.address);
});
