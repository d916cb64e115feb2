// The browser's side of access/handshake.py. The key can sign, but cannot be read, even by this script.

import { table } from "./storage.js";

const keys = table("keys");
const toHex = (bytes) => Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");
const fromHex = (hex) => Uint8Array.from(hex.match(/../g), (pair) => parseInt(pair, 16));

export const randomHex = (bytes) => toHex(crypto.getRandomValues(new Uint8Array(bytes)));

export async function deviceKey() {
  const fresh = sessionStorage.getItem("new-key");
  if (fresh) {
    const algorithm = { name: "HMAC", hash: "SHA-256" };
    await keys.put("device", await crypto.subtle.importKey("raw", fromHex(fresh), algorithm, false, ["sign"]));
    sessionStorage.removeItem("new-key");
  }
  return keys.get("device");
}

// Our proof, or null if the server's is wrong.
export async function answerChallenge(key, browserNonce, challenge) {
  const [serverNonce, serverProof] = challenge.split(" ");
  const prove = async (side) => {
    const claim = new TextEncoder().encode(`${side} ${location.origin} ${browserNonce} ${serverNonce}`);
    return toHex(await crypto.subtle.sign("HMAC", key, claim));
  };
  return serverProof === (await prove("server")) ? prove("browser") : null;
}
