// Puts frames on the screen. A part that has changed is updated in place, so focus, selection and typed text stay.

const OWN_ATTRIBUTES = new Set(["open", "src", "style", "aria-busy", "aria-current", "aria-activedescendant"]);
const slots = Object.fromEntries(["side", "header", "content", "dock"].map((id) => [id, new Map()]));

// The key and digest of every part in these slots.
export function held(ids = Object.keys(slots)) {
  return Object.fromEntries(ids.map((id) => [id, Array.from(slots[id], ([key, part]) => [key, part.digest])]));
}

export function clear(ids = Object.keys(slots)) {
  for (const id of ids) update(id, { parts: [], order: [] });
}

export function update(id, { parts, order }) {
  const slot = slots[id];
  for (const [key, digest, html] of parts) {
    const template = document.createElement("template");
    template.innerHTML = html; // from the server, which escapes all text
    const fresh = template.content.firstElementChild ?? document.createComment("");
    const node = slot.has(key) ? morph(slot.get(key).node, fresh) : fresh;
    slot.set(key, { digest, node });
  }
  if (!order) return;
  const ordered = new Map(order.map((key) => [key, slot.get(key)]));
  for (const [key, part] of slot) if (!ordered.has(key)) part.node.remove();
  const parent = document.getElementById(id);
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const { node } of ordered.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // moving it took its focus
  slots[id] = ordered;
}

// Makes `old` look like `fresh`, and returns the node that is then in its place.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) {
    old.replaceWith(fresh);
    return fresh;
  }
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
    else old.data = fresh.data;
    return old;
  }
  if ("own" in old.dataset) return old; // a script fills it
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !OWN_ATTRIBUTES.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const wanted = [...fresh.childNodes];
  const present = [...old.childNodes];
  wanted.forEach((child, index) => (index < present.length ? morph(present[index], child) : old.append(child)));
  for (const extra of present.slice(wanted.length)) extra.remove();
  return old;
}
