// Calls the admin API. A call that fails throws an error with a `message` to show, and the answer's `status`.

import { printable } from "./dom.js";
import { session } from "./session.js";

export const UNAUTHORIZED = 401;
export const NEEDS_FORCE = 409;
export const HAS_CHANGED = 412;

const USUAL_TIMEOUT_MS = 20_000;
/** For calls that may read the whole store, or write thousands of rows. */
export const LONG_TIMEOUT_MS = 180_000;

let tokenRefused = () => {};

export function onTokenRefused(handler) {
  tokenRefused = handler;
}

/** The API's name for the collection that holds a record or an event. */
export const collectionOf = (item) => `${item.kind}s`;

export function get(path, query = {}, timeoutMs = USUAL_TIMEOUT_MS) {
  const fields = new URLSearchParams(query).toString();
  return call("GET", fields ? `${path}?${fields}` : path, null, timeoutMs);
}

/** `json` is text, since a body that an operator typed must not pass through JavaScript's numbers. */
export function post(path, json, timeoutMs = USUAL_TIMEOUT_MS) {
  return call("POST", path, json, timeoutMs);
}

async function call(method, path, body, timeoutMs) {
  const { token, operator } = session();
  const headers = { Authorization: `Bearer ${token}` };
  if (operator) headers["Onceward-Operator"] = encodeURIComponent(operator);
  if (body) headers["Content-Type"] = "application/json";

  let response;
  let text;
  try {
    const signal = AbortSignal.timeout(timeoutMs);
    response = await fetch(`api/${path}`, { method, headers, body, signal, cache: "no-store" });
    text = await response.text();
  } catch {
    const advice = method === "POST" ? " Check the state before you try again." : "";
    throw new Error(`The proxy did not answer.${advice}`);
  }

  const result = parseOrNull(text);
  if (response.ok && result !== null) return result;
  // A late refusal of an earlier token must not end the session that has taken its place.
  if (response.status === UNAUTHORIZED && token === session().token) tokenRefused();
  const error = new Error(printable(result?.error ?? `The proxy answered ${response.status}.`));
  error.status = response.status;
  throw error;
}

function parseOrNull(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
