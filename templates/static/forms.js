// Selecting many items at once, and keeping a form whole when someone comes Back to it.

import { all, complain, one } from "./page.js";

function count() {
  const boxes = all("[name=with]");
  const ticked = boxes.filter((box) => box.checked).length;
  const every = one("[data-all]");
  if (!every) return;
  every.checked = ticked === boxes.length;
  every.indeterminate = ticked > 0 && !every.checked;
  for (const place of all("[data-selected]")) place.textContent = ticked;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]")) {
    const unseen = one(".veil:not([open])");
    if (unseen) complain("Show the text first.");
    for (const box of all("[name=with]")) box.checked = target.checked && !unseen;
  }
  count();
});

// A browser would put old input into a new page, whose version then vouches for it. So such a form
// has autocomplete off, and its input is kept here together with the version that it belongs to.

const kept = () => all("form[data-keep] :is(input, select, textarea):not([name=csrf_token])");
const isBox = (field) => field.type === "checkbox" || field.type === "radio";

function keep({ target }) {
  if (!target.closest("form[data-keep]")) return;
  const fields = kept().filter((field) => !isBox(field) || field.checked);
  history.replaceState({ form: fields.map(({ name, value }) => [name, value]) }, "");
}

function bringBack() {
  const [arrival] = performance.getEntriesByType("navigation");
  const values = arrival?.type === "back_forward" && history.state?.form;
  for (const field of values ? kept() : []) {
    const own = values.filter(([name]) => name === field.name).map(([, value]) => value);
    if (isBox(field)) field.checked = own.includes(field.value);
    else if (own.length) field.value = own[0];
  }
}

document.addEventListener("input", keep);
bringBack();
count();
