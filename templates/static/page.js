// What the other scripts share: finding things in the page, and saying something on it.

export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The focus goes where keys do most: to the field that finds labels, or else to the text.
export function focusWork() {
  const find = matchMedia("(hover: none)").matches ? null : one("[data-find]");
  const target = find ?? one(".text");
  if (!target) return;
  target.dataset.quiet = "";
  target.addEventListener("blur", () => delete target.dataset.quiet, { once: true });
  target.focus({ preventScroll: true });
}

// What is typed next goes after a note that is there already.
export function focusNote() {
  const note = one(".note textarea");
  note.focus();
  note.setSelectionRange(note.value.length, note.value.length);
}

// The text's box keeps its size, so a text that would not fit it gets smaller letters.
export function fitText() {
  const box = one(".steady .text");
  const text = box && one("p", box);
  if (!text) return;
  text.style.fontSize = "";
  const smallest = parseFloat(getComputedStyle(document.documentElement).fontSize);
  let size = parseFloat(getComputedStyle(text).fontSize);
  while (box.scrollHeight > box.clientHeight && size > smallest) {
    size = Math.max(size * 0.9, smallest);
    text.style.fontSize = `${size}px`;
  }
}

addEventListener("resize", fitText);
document.addEventListener("toggle", fitText, true);

function say(place, message) {
  place.textContent = message;
  place.hidden = !message;
  if (message) place.scrollIntoView({ block: "nearest" });
}

// An empty message takes the earlier one away.
export const complain = (message) => say(one("#problem"), message);
export const inform = (message) => say(one("#progress"), message);
