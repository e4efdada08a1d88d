// What every page shares. Only the playground needs a script; elsewhere it adds live updates, questions and shortcuts.

import { guardSubmits, keepDraft, updateOnChange } from "./forms.js";
import { keepLive } from "./live.js";

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key, target } = event;
  if (!(target instanceof HTMLElement) || event.altKey) return;
  if (event.ctrlKey || event.metaKey) {
    if (key === "Enter" && target instanceof HTMLTextAreaElement) target.form?.requestSubmit();
  } else if (target.matches("input, textarea, select")) {
    if (key === "Escape") target.blur();
  } else if (key === "/") {
    event.preventDefault();
    document.getElementById("find")?.focus();
  } else if (key === "j" || key === "k") {
    const rows = [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".row-link, .step"))];
    rows[Math.max(0, rows.indexOf(target) + (key === "j" ? 1 : -1))]?.focus();
  }
}

/** @param {HTMLElement} button copies the element that its `data-copy` names */
function copy(button) {
  getSelection()?.selectAllChildren(/** @type {HTMLElement} */ (document.getElementById(button.dataset.copy ?? "")));
  // `navigator.clipboard` is missing on plain HTTP.
  if (document.execCommand("copy")) button.replaceChildren("Copied");
}

document.addEventListener("keydown", onKey);
guardSubmits();
for (const form of document.forms) {
  if (form.hasAttribute("data-draft")) keepDraft(form);
  if (form.dataset.updates) updateOnChange(form);
}
for (const button of document.querySelectorAll("button")) {
  if (button.dataset.copy) button.addEventListener("click", () => copy(button));
}
// A reload should not repeat a notice or send a form again. The notice's word is the last of the query.
if (document.querySelector("[data-once]")) {
  history.replaceState(history.state, "", location.pathname + location.search.replace(/[?&]\w+$/, ""));
}
for (const region of document.querySelectorAll("[data-live]")) {
  if (region instanceof HTMLElement) keepLive(region);
}
