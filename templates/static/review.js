// Keys, type-ahead, and saving without a page load. Every page also works without this file.

// The second half of a double press must not decide an item that nobody has read.
const SETTLE_MS = 250;
const POLL_MS = 15_000;

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

let busy = false;
let settling, polling;

function start() {
  clearTimeout(settling);
  clearTimeout(polling);
  settling = setTimeout(() => (document.body.dataset.ready = ""), SETTLE_MS);
  if (one("[data-poll]")) polling = setTimeout(poll, POLL_MS);
  if (one("[data-deciding]")) focusWork();
  else one("[autofocus]")?.focus();
}

function focusWork() {
  const find = matchMedia("(hover: none)").matches ? null : one("[data-find]");
  const target = find ?? one(".text");
  target.dataset.quiet = "";
  target.addEventListener("blur", () => delete target.dataset.quiet, { once: true });
  target.focus({ preventScroll: true });
}

// Only a page that someone is watching may take an item.
function poll() {
  if (document.hasFocus() && !busy && !one("select:focus")) load(location.href);
  polling = setTimeout(poll, POLL_MS);
}

function complain(message) {
  const problem = one("#problem");
  problem.textContent = message;
  problem.hidden = false;
  problem.scrollIntoView({ block: "nearest" });
}

async function load(url, options) {
  busy = true;
  document.body.setAttribute("aria-busy", "true");
  try {
    const response = await fetch(url, options);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!one("#problem", page)) throw new Error("not one of our pages");
    document.title = page.title;
    document.body.replaceWith(page.body);
    if (response.redirected) history.replaceState(null, "", response.url);
    scrollTo(0, 0);
    start();
  } catch {
    // The form is still here, and the server stores it once however often it is sent.
    if (options) complain("The server did not answer. Nothing is lost: try again.");
    document.body.removeAttribute("aria-busy");
  } finally {
    busy = false;
  }
}

const ready = () => !busy && "ready" in document.body.dataset;

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.matches("[data-quick]")) return;
  event.preventDefault();
  if (!ready()) return;
  if (submitter?.matches("[data-save]")) {
    if (one(".veil:not([open])")) return complain("Show the text first.");
    if (!one(":checked", form)) return complain("Choose a label first.");
  }
  // A control named "action" hides the form's own property of that name.
  const url = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  load(url, { method: "POST", body: new URLSearchParams(new FormData(form, submitter)) });
});

const save = () => one("[data-save]")?.click();

function pick(choice) {
  if (!ready()) return;
  if (one(".veil:not([open])")) return complain("Show the text first.");
  const input = one("input", choice);
  input.checked = input.type === "radio" || !input.checked;
  if (input.type === "radio" && !input.form.matches("[data-confirm]")) save();
}

// Arrow keys also "click" radio buttons, with a detail of 0; only a pointer's click decides.
document.addEventListener("click", (event) => {
  const choice = event.target.closest(".choice");
  if (!choice || event.detail === 0) return;
  if (!event.target.matches("input")) event.preventDefault();
  else if (event.target.type === "checkbox") return;
  if (event.detail === 1 || one("[type=checkbox]", choice)) pick(choice);
  if (one("[data-find]")) focusWork();
});

// Type-ahead. Labels keep their places; those that match are marked, and one is the best.

const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
const words = (text) => text.split(/[^\p{L}\p{N}]+/u).filter(Boolean);
let matches = [];

function rank(choice, typed) {
  const name = fold(one("bdi", choice).textContent);
  const parts = words(typed);
  const begin = (text) =>
    parts.length > 0 && parts.every((part) => words(text).some((word) => word.startsWith(part)));
  const tests = [name === typed, name.startsWith(typed), begin(name), name.includes(typed)];
  return [...tests, begin(fold(choice.dataset.also))].indexOf(true);
}

function find(field) {
  const typed = fold(field.value);
  const ranked = typed ? all(".choice").map((choice) => [rank(choice, typed), choice]) : [];
  matches = ranked.filter(([n]) => n >= 0).sort(([a], [b]) => a - b).map(([, choice]) => choice);
  one(".labels").classList.toggle("finding", Boolean(typed));
  for (const choice of all(".choice")) choice.classList.toggle("match", matches.includes(choice));
  mark(matches[0]);
}

function mark(choice) {
  one(".best")?.classList.remove("best");
  choice?.classList.add("best");
  choice?.scrollIntoView({ block: "nearest" });
  one("[data-match]").value = choice ? one("bdi", choice).textContent : "";
}

document.addEventListener("input", (event) => {
  if (event.target.matches("[data-find]")) find(event.target);
});

// Returns whether the key was dealt with.
function keyInFind(event, field) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const pages = { PageDown: 1, PageUp: -1 }[event.key];
  const best = one(".best");
  if (step) {
    const list = field.value.trim() ? matches : all(".choice");
    mark(list.at(best ? (list.indexOf(best) + step) % list.length : Math.min(step, 0)));
  } else if (pages) {
    one(".text").scrollBy(0, pages * 0.8 * one(".text").clientHeight);
  } else if (event.key === "Enter") {
    if (event.repeat || !ready()) return true;
    if (best) pick(best);
    else if (!field.value.trim()) save();
    if (best) clear(field);
  } else if (event.key === "Escape") {
    if (field.value || best) clear(field);
    else one(".text").focus();
  } else {
    // A sign is an action only where it cannot be the start of a label.
    const begins = all(".choice bdi").some((name) => name.textContent.startsWith(event.key));
    return !field.value && !begins && press(event);
  }
  return true;
}

function clear(field) {
  field.value = "";
  find(field);
}

// A key also counts as the one in its place on a Latin keyboard, so that any layout works.
function meanings({ key, code, shiftKey }) {
  const digit = !shiftKey && code.match(/^Digit(.)$/)?.[1];
  const letter = key.length === 1 && key > "~" && code.match(/^Key(.)$/)?.[1];
  return [digit, key, letter].filter(Boolean).map((each) => each.toLowerCase());
}

function press(event) {
  const hintFor = (key) => all("[data-keys]").find((kbd) => [...kbd.dataset.keys].includes(key));
  const hint =
    event.key === "Escape" ? one("[data-escape]") : meanings(event).map(hintFor).find(Boolean);
  const target = hint?.closest("a, button, label, .veil:not([open]) summary");
  if (!target) return false;
  if (event.repeat || busy) return true;
  if (target.matches(".choice")) pick(target);
  else if (target.matches(".note")) one("textarea", target).focus();
  else target.click();
  return true;
}

function keyDown(event) {
  const { target, key } = event;
  if (event.isComposing) return false;
  const command = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (target.matches(".note textarea")) {
    if (key === "Escape") focusWork();
    else if (key === "Enter" && command) save();
    else return false;
    return true;
  }
  if (command || (event.altKey && !event.getModifierState("AltGraph"))) return false;
  if (target.matches("[data-find]")) return keyInFind(event, target);
  if (target.matches("select, textarea, input:not([name=label])")) return false;
  if (key === " " && target.matches("button, input")) return false;
  if (key === "Enter" && !target.matches("a, button, summary")) {
    if (!event.repeat) save();
    return true;
  }
  if (press(event)) return true;
  if (/^[\p{L}\p{N}]$/u.test(key)) one("[data-find]")?.focus();
  return false;
}

document.addEventListener("keydown", (event) => {
  if (keyDown(event)) event.preventDefault();
});

start();
