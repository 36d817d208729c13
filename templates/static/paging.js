// Going to the next page without a page load, and deciding when a page may take input.
// Input belongs to the item on the screen: none that began before an item appeared may act on it.

import * as drafts from "./drafts.js";
import { complain, fitText, focusNote, focusWork, inform, one } from "./page.js";

const SETTLE_MS = 250; // the second half of a double press must not decide an unread item
const QUIET_MS = 700; // longer than a typist's pause between two words
const LATE_NOTE_MS = 1_000; // nobody reads a text and begins a note on it so soon
const SLOW_MS = 2_000;
const GIVE_UP_MS = 10_000;
const POLL_MS = 15_000;
const NO_ANSWER = "The server did not answer.";

let busy = false;
let typing = false; // keys are coming that were not meant for the item on the screen
let settling, polling;
let decided; // the page that was left by deciding its item, and when

export const isBusy = () => busy;
export const isTyping = () => typing;
export const isReady = () => !busy && "ready" in document.body.dataset;

export function start() {
  clearTimeout(polling);
  if (one("[data-poll]")) polling = setTimeout(poll, POLL_MS);
  drafts.restore();
  fitText();
  if (one("[data-deciding]")) focusWork();
  else one("[autofocus]")?.focus();
  settle();
}

function settle() {
  clearTimeout(settling);
  delete document.body.dataset.ready;
  const open = () => {
    if (typing) inform("");
    typing = false;
    document.body.dataset.ready = "";
  };
  settling = setTimeout(open, typing ? QUIET_MS : SETTLE_MS);
}

// Ignore a key that came too early, and every later one until the keyboard has been quiet.
export function ignoreKey() {
  typing = true;
  if (busy) return;
  inform("Keys are paused, because you were typing as this item appeared. Stop for a moment.");
  settle();
}

// Only a page that someone is watching may take an item.
function poll() {
  if (document.hasFocus() && !busy && !one("select:focus")) visit(location.href, { quiet: true });
  polling = setTimeout(poll, POLL_MS);
}

// The page that the server answers with. An error's message is for the person to read.
async function ask(url, body) {
  const slow = setTimeout(inform, SLOW_MS, "The server is slow to answer. Still trying…");
  const signal = AbortSignal.timeout(GIVE_UP_MS);
  const post = body && { method: "POST", body, headers: { Prefer: "return=representation" } };
  let response, page;
  try {
    response = await fetch(url, { ...post, signal });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    throw new Error(NO_ANSWER);
  } finally {
    clearTimeout(slow);
  }
  if (!one("#problem", page)) throw new Error(NO_ANSWER); // such as a proxy's own page
  if (response.status >= 500) throw new Error(one("[data-cause]", page)?.textContent ?? NO_ANSWER);
  const moved = response.redirected || !body ? response.url : null;
  return { page, ok: response.ok, address: response.headers.get("Content-Location") ?? moved };
}

function show(body) {
  const menu = one(".top");
  document.body.replaceWith(body);
  if (!one(".top")) document.body.prepend(menu); // the next item comes without one
}

async function turnTo(getAnswer, { push = false, quiet = false } = {}) {
  busy = true;
  decided = null;
  clearTimeout(settling);
  document.body.setAttribute("aria-busy", "true");
  complain("");
  try {
    const { page, address } = await getAnswer();
    document.title = page.title;
    show(page.body);
    if (address) history[push ? "pushState" : "replaceState"](null, "", address);
    scrollTo(0, 0);
    start();
  } catch (error) {
    // The form is still here, and the server stores it once however often it is sent.
    document.body.removeAttribute("aria-busy");
    inform("");
    if (!quiet) complain(`${error.message} Nothing is lost: try again.`);
    if (typing) settle();
    else document.body.dataset.ready = "";
  } finally {
    busy = false;
  }
}

// Someone who has gone into the note meanwhile is writing about this item, so it stays for them.
async function noteFinished(message) {
  const note = one(".note textarea:focus");
  if (!note) return;
  inform(message);
  await new Promise((resolve) => {
    note.addEventListener("blur", () => document.activeElement !== note && resolve());
  });
  inform("");
}

function visit(url, options) {
  return turnTo(async () => {
    const answer = await ask(url);
    await noteFinished("Finish your note, then press Esc to go on.");
    return answer;
  }, options);
}

async function send(form, submitter) {
  // A control named "action" hides the form's own property of that name.
  const url = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const body = new URLSearchParams(new FormData(form, submitter));
  const note = one(".note textarea", form);
  if (note?.matches(":focus")) focusWork();
  for (;;) {
    const sent = note?.value;
    if (note) body.set("note", sent);
    if (note) body.set("sent", drafts.serverTime(form));
    const answer = await ask(url, body);
    if (!note) return answer;
    await noteFinished(`${answer.ok ? "Done. " : ""}Finish your note, then press Esc to go on.`);
    // The same form with a longer note adds that note to what the first one did.
    if (answer.ok && note.value !== sent) continue;
    if (answer.ok) drafts.forget(form);
    if (answer.ok && !submitter?.hasAttribute("formaction")) {
      decided = { body: document.body, form, submitter, at: performance.now() };
    }
    return answer;
  }
}

// The page whose item was decided a moment ago. A note that is begun now is about that item.
export const justDecided = () =>
  !busy && decided && performance.now() - decided.at < LATE_NOTE_MS ? decided.body : null;

export function addLateNote() {
  const { body, form, submitter } = decided;
  turnTo(async () => {
    show(body);
    focusNote();
    await noteFinished("This note goes with the decision that you just made. Press Esc to go on.");
    return send(form, submitter);
  });
}

function mayDecide(form) {
  if (one(".veil:not([open])")) complain("Show the text first.");
  else if (!one("[name=label]:checked", form)) complain("Choose a label first.");
  else return true;
  return false;
}

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.matches("[data-quick]")) return sendOnce(event);
  event.preventDefault();
  if (busy) focusWork(); // this ends a note that the next page is waiting for
  if (!isReady() || (submitter?.matches("[data-save]") && !mayDecide(form))) return;
  turnTo(() => send(form, submitter));
});

// The answer to the first click would be thrown away, and with it any login that it begins.
let lastSent = { form: null, at: 0 };
function sendOnce(event) {
  const { target: form, timeStamp: at } = event;
  if (form.method !== "post") return;
  if (form === lastSent.form && at - lastSent.at < SLOW_MS) event.preventDefault();
  else lastSent = { form, at };
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-quick]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (!busy) visit(link.href, { push: true });
});

addEventListener("popstate", () => location.hash || location.reload());
