// Ticks and notes that are not saved yet. The server keeps them. This browser holds a copy only
// until the server has it, so that a draft also outlives a server that is down or a lost login.

import { all, complain, one } from "./page.js";

const PAUSE_MS = 500; // a draft is sent when typing stops for this long
const GIVE_UP_MS = 10_000;
const KEEP_MS = 7 * 24 * 3600 * 1000; // for the drafts of someone who never comes back
const PREFIX = "secondlook-draft ";

let copies = {};
try {
  copies = localStorage;
} catch {
  // Storage is forbidden, so copies last only as long as this page.
}
const shownAt = new WeakMap();
let timer;

const ownPrefix = () => `${PREFIX}${document.body.dataset.account} `;
const keyOf = (form) => ownPrefix() + form.dataset.draft;
const keysFrom = (prefix) => Object.keys(copies).filter((key) => key.startsWith(prefix));

// By the server's clock, so that it can tell which of a draft and a decision came later.
export const serverTime = (form) =>
  Math.floor(Number(form.dataset.shown) + performance.now() - shownAt.get(form));

export function remember() {
  const form = one("[data-draft]");
  copies[keyOf(form)] = JSON.stringify({
    ticket: form.elements.ticket.value,
    labels: all("[name=label]:checked", form).map((input) => input.value),
    note: form.elements.note.value,
    edited: serverTime(form),
  });
  clearTimeout(timer);
  timer = setTimeout(sendAll, PAUSE_MS);
}

export function forget(form) {
  delete copies[keyOf(form)];
}

// For a page that has just been shown.
export function restore() {
  const form = one("[data-draft]");
  if (form) shownAt.set(form, performance.now());
  const copy = form && JSON.parse(copies[keyOf(form)] ?? "null");
  if (copy?.edited > Number(form?.dataset.edited)) {
    for (const input of all("[name=label]", form)) input.checked = copy.labels.includes(input.value);
    form.elements.note.value = copy.note;
    remember();
  }
  // A sent copy is dropped only now, as this page may have been made just before it arrived.
  for (const key of keysFrom(PREFIX)) {
    const { sent, edited } = JSON.parse(copies[key]);
    if (sent || edited < Date.now() - KEEP_MS) delete copies[key];
  }
  sendAll();
}

function sendAll() {
  clearTimeout(timer);
  if (document.body.dataset.account) keysFrom(ownPrefix()).forEach(send);
}

async function send(key) {
  const stored = copies[key];
  const { ticket, labels, note, edited, sent } = JSON.parse(stored);
  if (sent) return;
  const csrf_token = one("[name=csrf_token]").value;
  const body = new URLSearchParams({ csrf_token, ticket, note, edited });
  for (const label of labels) body.append("label", label);
  try {
    const signal = AbortSignal.timeout(GIVE_UP_MS);
    const options = { method: "POST", body, redirect: "error", signal };
    const { ok, status } = await fetch(document.body.dataset.drafts, options);
    if ((ok || status === 404) && copies[key] === stored) {
      copies[key] = JSON.stringify({ ticket, labels, note, edited, sent: true });
    }
  } catch {
    // The copy stays, and goes with the next edit or the next page.
  }
}

// The field has no limit of its own, since that would cut a pasted note short without a word.
function checkLength({ value, dataset }) {
  const over = [...value.trim()].length - dataset.most;
  if (over > 0 || dataset.wasOver) complain(over > 0 ? `The note is ${over} characters too long.` : "");
  dataset.wasOver = over > 0 ? "yes" : "";
}

document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-draft] :is([name=label], [name=note])")) remember();
  if (target.matches("[data-most]")) checkLength(target);
});

document.addEventListener("submit", ({ target }) => {
  if (!target.matches("[data-logout]")) return;
  for (const key of keysFrom(ownPrefix())) delete copies[key];
});
