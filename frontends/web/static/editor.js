// The message editor: its keys, its suggestions, and attaching images. The server works out what to suggest.

import { call } from "./calls.js";
import * as drafts from "./drafts.js";

export const hasKeyboard = matchMedia("(pointer: fine)");
const isEditor = (element) => element.matches?.(".editor textarea");
let asked = 0; // the answers to earlier requests are dropped
let word = "";
let hasMoved = false; // in the list, with the arrow keys
let recalled = { back: 0, text: "" };

const listOf = (field) => field.form.querySelector(".suggestions");
const chosenIn = (list) => list?.querySelector("[aria-selected=true]");

export function closeSuggestions(field) {
  asked += 1;
  listOf(field)?.replaceChildren();
  field.removeAttribute("aria-activedescendant");
}

async function suggest(field) {
  const list = listOf(field);
  const before = field.value.slice(0, field.selectionStart).slice(-1000);
  if (!list || !/^\/|@/.test(before)) return closeSuggestions(field);
  const request = ++asked;
  const reply = await call("complete", [["before", before]]);
  if (request !== asked) return;
  closeSuggestions(field);
  word = reply.word ?? "";
  hasMoved = false;
  list.append(...(reply.suggestions ?? []).map(option));
  choose(field, list.firstChild);
}

function option([text, label, help], index) {
  const item = Object.assign(document.createElement("li"), { id: `suggestion-${index}`, role: "option" });
  item.dataset.text = text;
  item.append(Object.assign(document.createElement("code"), { textContent: label }), help);
  return item;
}

function choose(field, item) {
  if (!item) return;
  chosenIn(listOf(field))?.removeAttribute("aria-selected");
  item.setAttribute("aria-selected", "true");
  item.scrollIntoView({ block: "nearest" });
  field.setAttribute("aria-activedescendant", item.id);
}

function insert(field, text, replaced = "") {
  field.focus();
  field.setRangeText(text, field.selectionStart - replaced.length, field.selectionStart, "end");
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

async function recall(field, step) {
  const back = (field.value ? recalled.back : 0) + step;
  const text = back ? (await call("recall", [["back", String(back)]])).draft?.text : "";
  if (text === undefined) return;
  recalled = { back, text };
  field.value = text;
  drafts.save(field);
}

// Handles a key while there are suggestions, and says whether it is used up.
function pressInList(field, item, key) {
  const list = item.parentNode;
  hasMoved ||= key === "ArrowDown" || key === "ArrowUp";
  if (key === "ArrowDown") choose(field, item.nextSibling ?? list.firstChild);
  else if (key === "ArrowUp") choose(field, item.previousSibling ?? list.lastChild);
  else if (key === "Escape") closeSuggestions(field);
  else if (key !== "Tab" && key !== "Enter") return false;
  else if (!field.value.slice(0, field.selectionStart).endsWith(word)) return false; // typing has overtaken the list
  else if (key === "Enter" && (!(word || hasMoved) || item.dataset.text.trim() === word)) return false;
  else insert(field, item.dataset.text, word);
  return true;
}

function press(field, event) {
  const { key } = event;
  const item = chosenIn(listOf(field));
  const stop = field.form.querySelector("[data-action=stop]");
  const isRecalled = field.value !== "" && field.value === recalled.text;
  if (item && !event.shiftKey && pressInList(field, item, key)) return true;
  if (key === "Enter" && !event.shiftKey && hasKeyboard.matches) {
    const followUp = event.altKey && field.form.querySelector("[value=followUp]");
    field.form.requestSubmit(followUp || field.form.querySelector(".primary"));
  } else if (key === "Escape" && stop) stop.click();
  else if (key === "Escape") field.blur();
  else if (listOf(field) && key === "ArrowUp" && (isRecalled || !field.value)) recall(field, 1);
  else if (key === "ArrowDown" && isRecalled) recall(field, -1);
  else return false;
  return true;
}

function attachFrom(event, files) {
  const field = event.target.closest?.(".editor")?.querySelector("textarea");
  const images = Array.from(files).filter((file) => file.type.startsWith("image/"));
  if (!field || !images.length) return;
  event.preventDefault();
  drafts.attach(field.dataset.draft, images);
}

document.addEventListener("keydown", (event) => {
  if (isEditor(event.target) && !event.isComposing && press(event.target, event)) event.preventDefault();
});
document.addEventListener("input", ({ target }) => isEditor(target) && suggest(target));
document.addEventListener("focusout", ({ target }) => isEditor(target) && closeSuggestions(target));
document.addEventListener("paste", (event) => attachFrom(event, event.clipboardData.files));
document.addEventListener("dragover", (event) => event.target.closest?.(".editor") && event.preventDefault());
document.addEventListener("drop", (event) => attachFrom(event, event.dataTransfer.files));
document.addEventListener("change", (event) => {
  if (event.target.type !== "file") return;
  attachFrom(event, event.target.files);
  event.target.value = "";
});
document.addEventListener("mousedown", (event) => {
  if (event.target.closest(".editor :is(.suggestions, button)")) event.preventDefault(); // the editor keeps the focus
});
document.addEventListener("click", ({ target }) => {
  const field = target.closest(".editor")?.querySelector("textarea");
  const item = target.closest(".suggestions li");
  const typed = target.closest("[data-types]")?.dataset.types;
  if (item) insert(field, item.dataset.text, word);
  else if (typed) insert(field, typed);
});
