// The keys, and the start of the site's scripts. Every page also works without them.

import "./forms.js";
import { clearSearch, moveMark, pick, save } from "./labels.js";
import { all, focusNote, focusWork, one } from "./page.js";
import { addLateNote, ignoreKey, isBusy, isReady, isTyping, justDecided, start } from "./paging.js";

const isLetter = (key) => /^\p{L}$/u.test(key);

// A key also counts as the one in its place on a Latin keyboard, so that any layout works.
function meanings({ key, code, shiftKey }) {
  const digit = code.match(/^Digit(.)$/)?.[1];
  // Where digits choose labels, a sign on a digit's key is a slip of Shift, and not an action.
  if (digit && shiftKey && key !== digit && one(".choice [data-keys]")) return [];
  const letter = key.length === 1 && key > "~" && code.match(/^Key(.)$/)?.[1];
  return [!shiftKey && digit, key, letter].filter(Boolean).map((each) => each.toLowerCase());
}

// The link, button, label or field whose key this is.
function targetOf(event, page = document) {
  const hints = all("[data-keys]", page);
  const hintFor = (key) => hints.find((kbd) => [...kbd.dataset.keys].includes(key));
  const hint =
    event.key === "Escape" ? one("[data-escape]") : meanings(event).map(hintFor).find(Boolean);
  return hint?.closest("a, button, label, .veil:not([open]) summary");
}

// This and the functions below return whether they have dealt with the key.
function press(event) {
  const target = targetOf(event);
  if (!target) return false;
  if (event.repeat) return true;
  if (target.matches(".choice")) pick(target);
  else if (target.matches(".note")) focusNote();
  else if (target.matches("button, label") && !isReady() && isLetter(event.key)) ignoreKey();
  else target.click();
  return true;
}

function keyInNote({ key }, withCommand) {
  if (key === "Escape") focusWork();
  else if (key === "Enter" && withCommand) save();
  else return false;
  return true;
}

function keyInFind(event, field) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const pages = { PageDown: 1, PageUp: -1 }[event.key];
  const best = one(".best");
  if (step) {
    moveMark(step);
  } else if (pages) {
    one(".text").scrollBy(0, pages * 0.8 * one(".text").clientHeight);
  } else if (event.key === "Enter") {
    if (event.repeat) return true;
    if (best) pick(best);
    else if (!field.value.trim()) save();
  } else if (event.key === "Escape") {
    if (field.value || best) clearSearch();
    else one(".text").focus();
  } else {
    return ((event.key === " " && one(".veil:not([open])")) || !typesLabel(event)) && press(event);
  }
  return true;
}

// A sign is an action only where it cannot be part of a label.
function typesLabel({ target, key }) {
  if (!target.matches("[data-find]")) return false;
  return target.value || all(".choice bdi").some((name) => name.textContent.startsWith(key));
}

function beginsLateNote(event) {
  const page = justDecided();
  if (!page || isTyping() || typesLabel(event)) return false;
  if (!targetOf(event, page)?.matches(".note")) return false;
  addLateNote();
  return true;
}

// While a page is on its way, the only thing left to do to the item on the screen is a note.
function keyTooEarly(event) {
  if (event.key.length > 1 && event.key !== "Enter") return false;
  const target = isBusy() && targetOf(event);
  if (target && target.matches(".note")) focusNote();
  else if (!event.repeat) ignoreKey();
  return true;
}

function keyDown(event) {
  const { target, key } = event;
  if (event.isComposing || key === undefined) return false; // autofill sends events without a key
  const command = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (target.matches(".note textarea")) return keyInNote(event, command);
  if (command || (event.altKey && !event.getModifierState("AltGraph"))) return false;
  if (target.matches("select, textarea, input:not([name=label], [data-find], [type=checkbox])")) return false;
  if (beginsLateNote(event)) return true;
  if (isBusy() || isTyping()) return keyTooEarly(event);
  if (target.matches("[data-find]")) return keyInFind(event, target);
  if (key === " " && target.matches("button, input")) return false;
  if (key === "Enter" && event.repeat) return true; // or it would say yes to its own question
  if (key === "Enter" && one("[data-save]") && !target.matches("a, button, summary")) {
    save();
    return true;
  }
  if (press(event)) return true;
  if (/^[\p{L}\p{N}]$/u.test(key)) one("[data-find]")?.focus();
  // A word that began before this page was loaded may hold the keys of actions further on.
  if (isLetter(key) && !isReady() && one("[data-deciding]") && !one("[data-find]")) ignoreKey();
  return false;
}

document.addEventListener("keydown", (event) => {
  if (keyDown(event)) event.preventDefault();
});

start();
