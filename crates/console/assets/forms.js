// What all forms share: one send for one click, questions, drafts, and parts that follow a field.

import { redraw } from "./live.js";

/** How long a sent form ignores another send. The page is normally gone by then. */
const RESEND_AFTER_MS = 10_000;

/**
 * Sends a form once, and only after a yes to the `data-confirm` of the form, its button and its chosen options.
 */
export function guardSubmits() {
  let sentAt = -Infinity;
  addEventListener("pageshow", () => (sentAt = -Infinity));
  // The second click of a double click may land on the next page, where the same place holds another button.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target instanceof HTMLButtonElement) event.preventDefault();
  });
  document.addEventListener("submit", (event) => {
    const form = /** @type {HTMLFormElement} */ (event.target);
    // A field named `method` hides the form's own property.
    if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
    const askers = [form, event.submitter, ...form.querySelectorAll("option:checked")];
    const question = askers.flatMap((asker) => asker?.getAttribute("data-confirm") ?? []).join("\n\n");
    if (performance.now() - sentAt < RESEND_AFTER_MS || (question && !confirm(question))) event.preventDefault();
    else sentAt = performance.now();
  });
}

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field */

/**
 * Keeps what is typed in the history entry, and puts it back when the user returns with Back or Forward.
 *
 * A browser's own restoring leaves out the hidden fingerprint, so that old text would be saved over a newer change.
 * Secrets are not kept: one that was typed is asked for again.
 * @param {HTMLFormElement} form
 */
export function keepDraft(form) {
  const fields = () => /** @type {NodeListOf<Field>} */ (form.querySelectorAll("[name]:not(button, [name=csrf])"));
  /** @param {Field} field */
  const keyOf = (field) => (field.type === "checkbox" ? `${field.name}=${field.value}` : field.name);
  /** @param {Field} field */
  const stateOf = (field) => {
    if (field instanceof HTMLInputElement && field.type === "checkbox") return field.checked;
    return field.type === "password" ? field.value !== "" : field.value;
  };
  const save = () => {
    history.replaceState({ draft: new Map([...fields()].map((field) => [keyOf(field), stateOf(field)])) }, "");
  };
  for (const type of ["input", "change", "submit"]) form.addEventListener(type, save);

  const [visit] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (visit?.type !== "back_forward") return history.replaceState(null, "");
  for (const field of fields()) {
    /** @type {string | boolean | undefined} */
    const state = history.state?.draft.get(keyOf(field));
    if (typeof state === "string") field.value = state;
    else if (state === undefined || !(field instanceof HTMLInputElement)) continue;
    else if (field.type === "checkbox") field.checked = state;
    else if (state) Object.assign(field, { placeholder: "type it again", required: true });
  }
}

/**
 * Redraws the region `data-updates` when one of the fields in `data-sends` changes, and keeps what was typed in it.
 * @param {HTMLFormElement} form
 */
export function updateOnChange(form) {
  const { updates = "", sends = "" } = form.dataset;
  const names = sends.split(" ");
  let latest = 0;
  const update = async () => {
    const asked = ++latest;
    const fields = new FormData(form);
    const query = new URLSearchParams(names.map((name) => [name, String(fields.get(name) ?? "")]));
    const url = `${form.getAttribute("action") ?? location.pathname}?${query}`;
    // Back and reload then draw the same region.
    history.replaceState(history.state, "", url);
    const fresh = await redraw(url, updates).then(
      (element) => [...element.childNodes],
      (error) => [error.message],
    );
    const region = document.getElementById(updates);
    if (asked !== latest || !region) return;
    const typed = new FormData(form);
    const focused = region.contains(document.activeElement) && document.activeElement?.getAttribute("name");
    region.replaceChildren(...fresh);
    for (const field of region.querySelectorAll("textarea")) {
      field.value = String(typed.get(field.name) ?? "");
      if (field.name === focused) field.focus();
    }
  };
  form.addEventListener("change", ({ target }) => {
    const isSent = target instanceof Element && names.includes(target.getAttribute("name") ?? "");
    if (isSent && document.getElementById(updates)) update();
  });
  form.addEventListener("submit", (event) => {
    if (form.method !== "get") return;
    // Leaving the page would lose what was typed in its other forms.
    event.preventDefault();
    update();
  });
}
