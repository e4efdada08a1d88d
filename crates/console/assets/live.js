// Parts of a page that are drawn again by the server.

const LIVE_INTERVAL_MS = 2000;

/** The session has ended. */
export class SignedOut extends Error {}

/**
 * The element with this id, as the server would draw it now.
 * @param {string} url
 * @param {string} id
 */
export async function redraw(url, id) {
  const response = await fetch(url, { redirect: "manual" });
  if (response.type === "opaqueredirect") throw new SignedOut("Your session has ended.");
  const element = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(id);
  if (!element) throw new Error(`The console answered ${response.status}.`);
  return element;
}

/**
 * Whether a redraw would disturb the reader: take a selection away, or move a row that they are about to click.
 * @param {HTMLElement} region
 */
function isInUse(region) {
  const isPointedAt = matchMedia("(hover: hover)").matches && region.querySelector(":is(tbody, form):hover");
  return isPointedAt || region.querySelector("input:focus") || getSelection()?.type === "Range";
}

/**
 * Puts `fresh` in the place of `region`, and keeps what was open, typed, scrolled and focused.
 * @param {HTMLElement} region
 * @param {HTMLElement} fresh
 */
function replace(region, fresh) {
  const kept = [...region.querySelectorAll("[id]")].map((old) => ({
    old,
    hadFocus: old === document.activeElement,
    scrolled: [...old.querySelectorAll("pre")].map((text) => text.scrollTop),
  }));
  region.replaceWith(fresh);
  for (const { old, hadFocus, scrolled } of kept) {
    const element = document.getElementById(old.id);
    if (old instanceof HTMLDetailsElement && element instanceof HTMLDetailsElement) element.open = old.open;
    if (old instanceof HTMLInputElement && element instanceof HTMLInputElement) element.value = old.value;
    element?.querySelectorAll("pre").forEach((text, index) => (text.scrollTop = scrolled[index] ?? 0));
    if (hadFocus) element?.focus({ preventScroll: true });
  }
}

/**
 * Keeps a region up to date for as long as it has `data-live`, which may name the URL to draw it from.
 * @param {HTMLElement} region
 */
export async function keepLive(region) {
  const toggle = document.querySelector(`[data-pause="${region.id}"]`);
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
    if (isPaused || document.hidden) continue;
    const fresh = await redraw(region.dataset.live || location.href, region.id).catch((error) => error);
    if (isPaused) continue;
    if (!(fresh instanceof HTMLElement)) {
      say(fresh instanceof SignedOut ? "Signed out" : "Reconnecting");
    } else if (fresh.outerHTML === drawn) {
      say("Live");
    } else if (isInUse(region)) {
      say("Updates held");
    } else {
      say("Live");
      drawn = fresh.outerHTML;
      replace(region, fresh);
      region = fresh;
    }
  }
}
