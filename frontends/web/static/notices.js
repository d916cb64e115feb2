// Tells the user things: in a toast, in a question, or in a notification of the system's.

const TOAST_MS = 4000;
const toasts = document.getElementById("toasts");
let pageTitle = document.title;
let hasNews = false;

export function toast(text, kind = "", address = "") {
  const element = document.createElement(address ? "a" : "button");
  Object.assign(element, { className: `toast ${kind}`, textContent: text }, address && { href: address });
  element.onclick = () => element.remove();
  for (const other of [...toasts.children]) if (other.textContent === text) other.remove();
  toasts.replaceChildren(...[...toasts.children].slice(-2), element);
  setTimeout(() => element.remove(), kind === "error" ? 3 * TOAST_MS : TOAST_MS);
}

export function confirm(question, label) {
  const dialog = document.getElementById("confirm");
  document.getElementById("confirm-text").textContent = question;
  document.getElementById("confirm-yes").textContent = label;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

// The title has a dot from an alert until the user next looks.
export function showTitle(text = pageTitle) {
  pageTitle = text;
  document.title = hasNews ? `● ${text}` : text;
}

addEventListener("focus", () => {
  hasNews = false;
  showTitle();
});

// Phones show a notification only through a service worker.
export async function alert({ title, text, address }) {
  const isShown = location.pathname.startsWith(address) || location.pathname === "/";
  if (!isShown) toast(title, "alert", address);
  if (document.hasFocus()) return;
  hasNews = true;
  showTitle();
  if (window.Notification?.permission !== "granted") return;
  const registration = await navigator.serviceWorker.register("/static/worker.js");
  const worker = registration.installing ?? registration.waiting;
  if (!registration.active) await new Promise((resolve) => (worker.onstatechange = () => registration.active && resolve()));
  await registration.showNotification(title, { body: text, tag: address, data: address, renotify: true });
}

export async function allowNotifications() {
  await window.Notification?.requestPermission();
  showPreferences();
}

export function setTheme(theme) {
  localStorage.setItem("theme", theme);
  showPreferences();
}

// The style sheet shows both.
export function showPreferences() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
  document.documentElement.dataset.notifications = window.Notification?.permission ?? "unsupported";
}
