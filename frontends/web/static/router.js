// Keeps the address, the history and the page on the screen in step.

import { here } from "./calls.js";
import * as drafts from "./drafts.js";
import { hasKeyboard } from "./editor.js";
import { watchLazyElements } from "./lazy.js";
import { showTitle } from "./notices.js";
import * as screen from "./screen.js";
import * as scroll from "./scroll.js";
import { listen, send } from "./socket.js";

const PAGE_SLOTS = ["header", "content", "dock"];
const focused = new WeakSet();
let visit = 0;
let shownVisit = 0;

const currentAddress = () => location.pathname + location.search;
const isSamePage = () => here.address === currentAddress();
const savedCursor = () => JSON.parse(sessionStorage.getItem(`cursor ${location.pathname}`)) ?? {};

export function go(address) {
  history.replaceState({ top: scroll.position() }, "");
  history[address === currentAddress() ? "replaceState" : "pushState"](null, "", address);
  open();
}

// For a filter that is being typed: the page stays on the screen, with its focus, and the history does not grow.
export function setQuery(query) {
  if (!isSamePage()) return; // the user has gone on to another
  history.replaceState(null, "", `${location.pathname}${query.size ? "?" : ""}${query}`);
  here.address = currentAddress();
  open();
}

// Asks for the page at the current address. If it is on the screen already, only what has changed since will come.
export function open() {
  visit += 1;
  document.body.ariaBusy = "true";
  const held = isSamePage() ? screen.held() : screen.held(["side"]);
  const cursor = isSamePage() ? here.cursor : { opened: savedCursor().opened };
  send({ type: "open", visit, address: currentAddress(), held, cursor });
}

export function forget() {
  screen.clear();
  here.address = "";
  showTitle("Signed out · inspan");
}

function show(frame) {
  const isNewPage = shownVisit !== visit && !isSamePage();
  const update = () => Object.entries(frame.slots).forEach(([id, change]) => screen.update(id, change));
  if (shownVisit !== visit) here.address = currentAddress();
  shownVisit = visit;
  here.cursor = frame.cursor;
  sessionStorage.setItem(`cursor ${location.pathname}`, JSON.stringify(frame.cursor));
  showTitle(frame.title);
  document.body.dataset.page = frame.page;
  document.body.ariaBusy = null;
  if (isNewPage) {
    screen.clear(PAGE_SLOTS);
    update();
    scroll.startPage(history.state?.top);
    document.getElementById("scroller").focus({ preventScroll: true });
  } else {
    scroll.keepingPlace(update);
  }
  markCurrentLinks();
  drafts.restore();
  watchLazyElements();
  focusNewField();
}

function markCurrentLinks() {
  for (const link of document.querySelectorAll("#side a")) {
    const isCurrent = `${location.pathname}/`.startsWith(`${link.pathname}/`) || location.pathname === link.pathname;
    link.ariaCurrent = isCurrent ? "page" : null;
  }
}

// On a phone, only a field that the user has asked for brings up the keyboard.
function focusNewField() {
  for (const field of document.querySelectorAll(hasKeyboard.matches ? "[data-focuses]" : "[data-focuses=always]")) {
    if (focused.has(field)) continue;
    focused.add(field);
    field.focus();
    field.closest(".comment")?.scrollIntoView({ block: "nearest" });
  }
}

listen("frame", (frame) => {
  if (frame.visit === visit) show(frame);
  send({ type: "ack" });
});
addEventListener("popstate", open);
history.scrollRestoration = "manual";
