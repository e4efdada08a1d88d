// What every page shares. Only the playground needs a script; here it adds live updates, previews and keys.

const LIVE_INTERVAL_MS = 2000;

/**
 * The element with this id, as the server would draw it now.
 * @param {string} url
 * @param {string} id
 * @returns {Promise<HTMLElement | null>} null if the gateway could not be reached
 */
async function redraw(url, id) {
  try {
    const response = await fetch(url);
    // The session has ended. Reloading leads to the sign-in page, and from there back here.
    if (response.redirected) location.reload();
    return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html").getElementById(id) : null;
  } catch {
    return null;
  }
}

/**
 * Keeps a region up to date for as long as the server marks it live.
 * @param {HTMLElement} region
 */
async function keepLive(region) {
  const toggle = document.querySelector("[data-pause]");
  toggle?.removeAttribute("hidden");
  let isPaused = false;
  /** @param {string} state */
  const say = (state) => {
    toggle?.replaceChildren(state);
    toggle?.setAttribute("aria-pressed", String(state === "Live"));
  };
  toggle?.addEventListener("click", () => {
    isPaused = !isPaused;
    say(isPaused ? "Paused" : "Live");
  });

  let drawn = region.outerHTML;
  while (region.hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, LIVE_INTERVAL_MS));
    // Redrawing would take a selection away from someone who is copying it.
    if (isPaused || document.hidden || getSelection()?.type === "Range") continue;
    const fresh = await redraw(location.href, region.id);
    if (isPaused) continue;
    say(fresh ? "Live" : "Reconnecting");
    if (!fresh || fresh.outerHTML === drawn) continue;
    drawn = fresh.outerHTML;
    const focused = region.contains(document.activeElement) ? document.activeElement?.id : undefined;
    region.replaceWith(fresh);
    region = fresh;
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

/**
 * Redraws the region `data-updates` when one of the fields in `data-sends` changes, and keeps what was typed in it.
 * @param {HTMLFormElement} form
 */
function updateOnChange(form) {
  const { updates = "", sends = "" } = form.dataset;
  const names = sends.split(" ");
  let latest = 0;
  const update = async () => {
    const asked = ++latest;
    const fields = new FormData(form);
    const query = new URLSearchParams(names.map((name) => [name, String(fields.get(name) ?? "")]));
    const fresh = await redraw(`${location.pathname}?${query}`, updates);
    const region = document.getElementById(updates);
    if (asked !== latest || !region) return;
    const typed = new FormData(form);
    const focused = region.contains(document.activeElement) && document.activeElement?.getAttribute("name");
    region.replaceChildren(...(fresh?.childNodes ?? ["The gateway did not answer."]));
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

document.addEventListener("keydown", onKey);
document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLFormElement && event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
for (const form of document.forms) {
  if (form.dataset.updates) updateOnChange(form);
}
// A reload should neither repeat a notice nor make a second key.
if (document.querySelector("[data-once]")) history.replaceState(null, "", location.pathname);
const live = document.querySelector("[data-live]");
if (live instanceof HTMLElement) keepLive(live);
