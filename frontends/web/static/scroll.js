// Keeps what the user is reading in place while the content changes, or follows the end of a transcript.

import { call } from "./calls.js";

const NEAR_END = 40;
const scroller = document.getElementById("scroller");
const content = document.getElementById("content");
const toEndButton = document.getElementById("to-end");
let isFollowing = false;
let lastTop = 0;

const isTranscript = () => document.body.dataset.page === "session";
const hasLater = () => content.querySelector(":scope > .later") !== null;

function moveTo(top) {
  scroller.scrollTop = top;
  lastTop = scroller.scrollTop;
}

function setFollowing(value) {
  isFollowing = value && isTranscript();
  toEndButton.hidden = isFollowing || !isTranscript();
}

export function toEnd() {
  setFollowing(true);
  if (!isFollowing) return;
  if (hasLater()) call("latest");
  moveTo(scroller.scrollHeight);
}

// For when the user unfolds something, which should open downwards.
export function stopFollowing() {
  setFollowing(false);
}

export function startPage(top) {
  moveTo(top ?? 0);
  if (top === undefined) content.querySelector("[data-reveal]")?.scrollIntoView({ block: "center" });
  toEnd();
}

export const position = () => scroller.scrollTop;

// Runs `change` so that the first part in view stays where it is.
export function keepingPlace(change) {
  if (isFollowing) {
    change();
    return toEnd();
  }
  const edge = scroller.getBoundingClientRect().top;
  const isInView = (part) => !part.matches(".load") && part.getBoundingClientRect().bottom > edge;
  const anchor = Array.prototype.find.call(content.children, isInView);
  const before = anchor?.getBoundingClientRect().top;
  change();
  const shift = anchor?.isConnected ? anchor.getBoundingClientRect().top - before : 0;
  if (shift && (scroller.scrollTop || content.querySelector(":scope > .load"))) moveTo(scroller.scrollTop + shift);
  if (isAtEnd()) setFollowing(true);
}

function isAtEnd() {
  return scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END && !hasLater();
}

scroller.addEventListener("scroll", () => {
  if (isAtEnd()) setFollowing(true);
  else if (scroller.scrollTop < lastTop) setFollowing(false);
  lastTop = scroller.scrollTop;
});
const resizes = new ResizeObserver(() => isFollowing && moveTo(scroller.scrollHeight));
resizes.observe(scroller);
resizes.observe(content);
toEndButton.addEventListener("click", toEnd);
