// What is typed into a field with `data-draft`, and the images attached to it. Both outlive the page.

import { table } from "./storage.js";

const images = table("images");
const restored = new WeakSet();

const fieldOf = (key) => document.querySelector(`[data-draft="${CSS.escape(key)}"]`);
const savedText = (key) => localStorage.getItem(`draft ${key}`) ?? "";

// For browsers that cannot size a field to its content.
function fit(field) {
  if (CSS.supports("field-sizing", "content")) return;
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight + 2}px`;
}

export function save(field) {
  fit(field);
  const name = `draft ${field.dataset.draft}`;
  if (field.value) localStorage.setItem(name, field.value);
  else localStorage.removeItem(name);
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

export function clear(field) {
  field.value = "";
  save(field);
}

// Forgets the text and images that were sent. Anything typed since stays.
export function clearSent(field) {
  save(field);
  return setImages(field.dataset.draft, []);
}

// Puts text and images before whatever the draft has now.
export async function giveBack({ key, text, images: given = [] }) {
  const current = savedText(key);
  const merged = current.includes(text) ? current : [text, current].filter(Boolean).join("\n\n");
  localStorage.setItem(`draft ${key}`, merged);
  const field = fieldOf(key);
  if (field) fit(Object.assign(field, { value: merged }));
  await setImages(key, [...given, ...(await imagesOf(key))]);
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
