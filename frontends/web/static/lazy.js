// Loads things as they come near the view: more of a list (`data-visible`), and images (`data-image`).

import { call } from "./calls.js";

const loading = new WeakSet();
const observer = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => load(entry.target)),
  { root: document.getElementById("scroller"), rootMargin: "1200px 0px" },
);

async function load(element) {
  if (loading.has(element) || !element.isConnected) return;
  loading.add(element);
  const { action = "image", fields, image } = element.dataset;
  const reply = await call(action, [...new URLSearchParams(image ?? fields)]);
  if (reply.image) element.src = reply.image;
  loading.delete(element);
  if (!reply.error) watchLazyElements();
}

// Starts afresh, so that an element which has stayed in view is reported again.
export function watchLazyElements() {
  observer.disconnect();
  for (const element of document.querySelectorAll("[data-visible], [data-image]:not([src])")) observer.observe(element);
}
