// Choosing labels: by a key, by a click, or by typing part of a name.

import { remember } from "./drafts.js";
import { all, complain, focusWork, one } from "./page.js";
import { isBusy, isReady } from "./paging.js";

export const save = () => one("[data-save]")?.click();

export function pick(choice) {
  if (!isReady()) return;
  if (one(".veil:not([open])")) return complain("Show the text first.");
  const input = one("input", choice);
  input.checked = input.type === "radio" || !input.checked;
  complain("");
  clearSearch();
  remember();
  if (input.type === "radio" && !input.form.matches("[data-confirm]")) save();
}

// Arrow keys also "click" radio buttons, with a detail of 0; only a pointer's click decides.
document.addEventListener("click", (event) => {
  if (event.target.closest("[data-save]")) return takeBest(event);
  const choice = event.target.closest(".labels .choice");
  if (!choice) return;
  if (!isReady()) {
    event.preventDefault();
    if (isBusy()) focusWork();
    return;
  }
  const onBox = event.target.matches("input");
  if (event.detail === 0) return clearSearch();
  if (!onBox) event.preventDefault();
  if (onBox && event.target.type === "checkbox") clearSearch();
  else if (event.detail === 1 || one("[type=checkbox]", choice)) pick(choice);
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

function search(field) {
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

export function moveMark(step) {
  const best = one(".best");
  const list = one("[data-find]").value.trim() ? matches : all(".choice");
  mark(list.at(best ? (list.indexOf(best) + step) % list.length : Math.min(step, 0)));
}

// A label that has been typed, and is marked, is meant to be saved too.
function takeBest(event) {
  const best = one(".best");
  if (best && isReady()) {
    one("input", best).checked = true;
    clearSearch();
    remember();
  } else if (one("[data-find]")?.value.trim()) {
    event.preventDefault();
    if (!best) complain("No label matches what you typed.");
  }
}

// However a label is chosen, the search ends, or the next Enter would choose its best match too.
export function clearSearch() {
  const field = one("[data-find]");
  if (!field) return;
  field.value = "";
  search(field);
}

document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-find]")) search(target);
});
