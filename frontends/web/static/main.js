// The page's script. It holds no knowledge of sessions: the server renders everything, and this keeps the screen,
// the address and what is typed in step with it.

import "./actions.js";
import { resend, showOutbox } from "./calls.js";
import { alert, showPreferences } from "./notices.js";
import { forget, go, open } from "./router.js";
import { connect, listen } from "./socket.js";

const showFleetOffline = (isOffline) => document.body.toggleAttribute("data-fleet-offline", isOffline);

listen("online", () => {
  showFleetOffline(false);
  open();
  resend();
});
listen("fleet", (state) => showFleetOffline(state.isOffline));
listen("signed-out", forget);
listen("alert", alert);
navigator.serviceWorker?.addEventListener("message", (event) => go(event.data));

showPreferences();
showOutbox();
connect();
