// What is typed into a field with `data-draft`, and the images attached to it. Both outlive the page.

import { table } from "./storage.js";

const PREFIX = "draft ";
const images = table("images");
const restored = new WeakSet();

const fieldOf = (key) => document.querySelector(`[data-draft="${CSS.escape(key)}"]`);
const savedText = (key) => localStorage.getItem(PREFIX + key) ?? "";
const currentText = (key) => fieldOf(key)?.value ?? savedText(key);

// For browsers that cannot size a field to its content.
function fit(field) {
  if (CSS.supports("field-sizing", "content")) return;
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight + 2}px`;
}

function store(key, text) {
  try {
    if (text) return localStorage.setItem(PREFIX + key, text);
  } catch {
    // It is too large to keep, and an older draft must not come back in its place.
  }
  localStorage.removeItem(PREFIX + key);
}

function show(key, text) {
  const field = fieldOf(key);
  if (field) fit(Object.assign(field, { value: text }));
}

export function save(field) {
  fit(field);
  store(field.dataset.draft, field.value);
}

export function restore() {
  for (const field of document.querySelectorAll("[data-draft]")) {
    if (restored.has(field)) continue;
    restored.add(field);
    field.value = savedText(field.dataset.draft) || field.value;
    fit(field);
    showImages(field.dataset.draft);
  }
}

export function typedIn(form) {
  return [...form.elements].filter((field) => field.dataset.draft).map((field) => [field.dataset.draft, field.value]);
}

// Forgets one of the drafts from `typedIn`, unless it has been edited since.
export function forget([key, text]) {
  if (currentText(key) !== text) return;
  store(key, "");
  show(key, "");
}

// Forgets the text and images that were sent. Anything typed since stays.
export function clearSent(field) {
  save(field);
  return setImages(field.dataset.draft, []);
}

// Puts text and images before whatever the draft has now, unless another tab has just done so.
export async function giveBack({ key, text, images: given = [] }) {
  const current = currentText(key);
  const isThere = `\n\n${current}\n\n`.includes(`\n\n${text}\n\n`);
  const merged = isThere ? current : [text, current].filter(Boolean).join("\n\n");
  store(key, merged);
  show(key, merged);
  await setImages(key, [...new Set([...given, ...(await imagesOf(key))])]);
}

export async function attach(key, files) {
  const added = await Promise.all(Array.from(files, asDataUrl));
  await setImages(key, [...(await imagesOf(key)), ...added]);
}

function asDataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

export async function imagesOf(key) {
  return (await images.get(key)) ?? [];
}

async function setImages(key, urls) {
  await (urls.length ? images.put(key, urls) : images.delete(key));
  await showImages(key);
}

async function showImages(key) {
  const list = fieldOf(key)?.form?.querySelector(".attachments");
  if (!list) return;
  const urls = await imagesOf(key);
  const thumbnails = urls.map((url, index) => {
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.ariaLabel = `Remove image ${index + 1}`;
    button.append(Object.assign(new Image(), { src: url, alt: "" }));
    button.onclick = () => setImages(key, urls.toSpliced(index, 1));
    return button;
  });
  list.replaceChildren(...thumbnails);
}

document.addEventListener("input", ({ target }) => target.dataset.draft && save(target));
// Tabs share their drafts, so one that was sent from another tab does not stay here to be sent again.
addEventListener("storage", ({ key, newValue }) => key?.startsWith(PREFIX) && show(key.slice(PREFIX.length), newValue ?? ""));
addEventListener("focus", () => document.querySelectorAll(".editor textarea").forEach((field) => showImages(field.dataset.draft)));
