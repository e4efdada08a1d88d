// Starts a background run, and shows its events as they arrive. All that comes back is set as text.

import { SignedOut, redraw } from "./live.js";

/** @typedef {{ reason?: string, message: string }} Problem */
/**
 * @typedef {object} Call
 * @property {string} id
 * @property {string} name
 * @property {number} round
 * @property {string} arguments
 * @property {number} milliseconds
 * @property {?string} result
 * @property {?string} targetUrl
 * @property {?string} originSource
 * @property {?number} httpStatus
 * @property {string} [childRunId]
 * @property {?Problem} failure
 */
/** @typedef {{ inputTokens: number, outputTokens: number, costUsd: ?number }} Usage */
/**
 * @typedef {{ type: "run.started" | "message" | "turn.restarted" }
 *   | { type: "run.waiting", data: { waitingFor?: object[] } }
 *   | { type: "content.delta" | "reasoning.delta", data: { value: string } }
 *   | { type: "tool.started" | "tool.completed" | "tool.failed", data: Call }
 *   | { type: "run.completed", data: { status: string, usage: Usage, warnings: Problem[] } }
 *   | { type: "run.failed", data: Problem & { runId?: string, warnings?: Problem[] } }} RunEvent
 */

const EVENT_TYPES = `run.started content.delta reasoning.delta message turn.restarted
  tool.started tool.completed tool.failed run.waiting run.completed run.failed`.split(/\s+/);

const form = /** @type {HTMLFormElement} */ (document.getElementById("playground"));
const log = /** @type {HTMLElement} */ (document.getElementById("events"));
const runButton = /** @type {HTMLButtonElement} */ (document.getElementById("run"));
const stopButton = /** @type {HTMLButtonElement} */ (document.getElementById("stop"));

/**
 * A copy of one of the page's templates.
 * @param {string} id
 */
function copy(id) {
  const template = /** @type {HTMLTemplateElement} */ (document.getElementById(id));
  return /** @type {HTMLElement} */ (template.content.children[0]?.cloneNode(true));
}

/**
 * @param {HTMLElement} block
 * @param {string} name
 */
function slot(block, name) {
  return /** @type {HTMLElement} */ (block.querySelector(`[data-slot=${name}]`));
}

/**
 * @param {HTMLElement} block
 * @param {Record<string, string | Node>} slots
 */
function fill(block, slots) {
  for (const [name, content] of Object.entries(slots)) slot(block, name).replaceChildren(content);
  return block;
}

/**
 * @param {HTMLElement} block
 * @param {string} status
 * @param {string} label
 */
function setStatus(block, status, label = status) {
  slot(fill(block, { status: label }), "status").className = `status ${status}`;
}

/**
 * @param {"warning" | "failure"} kind
 * @param {Problem} problem
 */
function note(kind, { reason = "", message }) {
  return fill(copy(kind), { reason, message });
}

/** @param {unknown} error */
function noteOf(error) {
  return error instanceof SignedOut ? copy("signed-out") : note("failure", /** @type {Error} */ (error));
}

/**
 * @param {string} url
 * @param {BodyInit} body
 * @param {Record<string, string>} headers
 */
async function post(url, body, headers = {}) {
  // The user may have signed in again since this page was drawn.
  const token = (await redraw("/console/playground?model=", "sign-out")).querySelector("input")?.value ?? "";
  return fetch(url, { method: "POST", headers: { ...headers, "x-csrf-token": token }, body });
}

/** One run's events on the page. */
class Transcript {
  head = copy("started");
  /** @type {Map<string, HTMLElement>} */
  calls = new Map();
  /** @type {{ kind: string, block: HTMLElement }[]} The texts of the turn that is being written. */
  turn = [];
  /** What the run waits for, as the server draws it. */
  waits = document.createElement("div");
  drawnWaits = "";
  id = "";
  /** @type {EventSource | undefined} */
  source;
  lastEventId = "0";

  constructor() {
    log.replaceChildren(this.head);
    this.waits.className = "stack";
    this.waits.addEventListener("submit", (event) => {
      event.preventDefault();
      const card = /** @type {HTMLFormElement} */ (event.target);
      const fields = /** @type {[string, string][]} */ ([...new FormData(card, event.submitter)]);
      this.act(card.action, fields);
    });
    stopButton.onclick = () => this.act(`/console/runs/${encodeURIComponent(this.id)}/act`, [["do", "cancel"]]);
    runButton.disabled = true;
  }

  /**
   * Reads the run's events. The browser reconnects by itself when the stream breaks, and while the run waits.
   * @param {string} id
   */
  follow(id) {
    this.link(id);
    stopButton.hidden = false;
    this.source?.close();
    const source = new EventSource(`/console/playground/runs/${encodeURIComponent(id)}/events?after=${this.lastEventId}`);
    this.source = source;
    for (const type of EVENT_TYPES) {
      source.addEventListener(type, (event) => {
        this.lastEventId = event.lastEventId || this.lastEventId;
        this.show(JSON.parse(event.data));
      });
    }
    source.addEventListener("error", () => {
      if (source.readyState !== EventSource.CLOSED) return;
      this.fail(new Error("The run's events cannot be read. Its own page says how it stands."), "Unknown");
    });
  }

  /**
   * Sends one of the forms of the run's page, and stays on this one.
   * @param {string} url
   * @param {[string, string][]} fields
   */
  async act(url, fields) {
    try {
      const response = await post(url, new URLSearchParams(fields));
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!response.ok) throw new Error(page.querySelector("[role=alert]")?.textContent);
      if (!stopButton.hidden) this.follow(this.id);
    } catch (error) {
      log.append(noteOf(error));
    }
  }

  /** @param {object[] | undefined} waits */
  async wait(waits) {
    const drawn = JSON.stringify(waits);
    if (drawn === this.drawnWaits) return;
    this.drawnWaits = drawn;
    setStatus(this.head, "Waiting");
    const cards = await redraw(`/console/runs/${encodeURIComponent(this.id)}`, "waits").catch(noteOf);
    if (drawn !== this.drawnWaits) return;
    this.waits.replaceChildren(cards);
    log.append(this.waits);
  }

  /** @param {RunEvent} event */
  show(event) {
    if (event.type === "run.waiting") return this.wait(event.data.waitingFor);
    this.drawnWaits = "";
    this.waits.remove();
    setStatus(this.head, "Pending", "Running");
    switch (event.type) {
      case "turn.restarted":
        return this.turn.splice(0).forEach(({ block }) => block.remove());
      case "message":
        return this.turn.splice(0);
      case "content.delta":
      case "reasoning.delta":
        return this.write(event.type.replace(".delta", ""), event.data.value);
      case "tool.started":
      case "tool.completed":
      case "tool.failed":
        return this.call(event.data, event.type !== "tool.started");
      case "run.completed": {
        const { inputTokens, outputTokens, costUsd } = event.data.usage;
        const cost = costUsd === null ? "unpriced" : `$${Number(costUsd.toPrecision(3))}`;
        fill(this.head, { usage: `${inputTokens} tokens in, ${outputTokens} out, ${cost}` });
        return this.end(event.data.status, event.data.warnings);
      }
      case "run.failed":
        if (event.data.runId) this.link(event.data.runId);
        log.append(note("failure", event.data));
        return this.end(event.data.reason === "cancelled" ? "Cancelled" : "Failed", event.data.warnings);
    }
  }

  /** @param {string} id */
  link(id) {
    this.id = id;
    slot(fill(this.head, { link: id }), "link").setAttribute("href", `/console/runs/${encodeURIComponent(id)}`);
  }

  /**
   * @param {string} kind
   * @param {string} text
   */
  write(kind, text) {
    let open = this.turn.at(-1);
    if (open?.kind !== kind) this.turn.push((open = { kind, block: log.appendChild(copy(kind)) }));
    slot(open.block, "text").append(text);
  }

  /**
   * @param {Call} call
   * @param {boolean} hasEnded
   */
  call(call, hasEnded) {
    const key = `${call.round} ${call.id}`;
    const block = this.calls.get(key) ?? log.appendChild(copy("call"));
    this.calls.set(key, block);
    fill(block, {
      name: call.name,
      badge: call.originSource ? copy(call.originSource) : "",
      endpoint: call.targetUrl ?? call.childRunId ?? "The call went nowhere.",
      arguments: call.arguments,
      result: call.result ?? "",
    });
    if (!hasEnded) return;
    const outcome = call.httpStatus ? `HTTP ${call.httpStatus}` : call.failure ? "Failed" : "Done";
    setStatus(block, call.failure ? "Failed" : "Succeeded", `${outcome} in ${call.milliseconds} ms`);
    if (call.failure) block.querySelector(".endpoint")?.after(note("failure", call.failure));
  }

  /**
   * @param {string} status
   * @param {Problem[]} warnings
   */
  end(status, warnings = []) {
    this.source?.close();
    [runButton.disabled, stopButton.hidden] = [false, true];
    setStatus(this.head, status);
    log.append(...warnings.map((warning) => note("warning", warning)));
  }

  /** @param {unknown} error */
  fail(error, status = "Failed") {
    log.append(noteOf(error));
    this.end(status);
  }
}

/**
 * The path and body of the request that the form describes.
 * @param {FormData} fields
 * @returns {[string, string]}
 */
function describe(fields) {
  /** @param {string} name */
  const text = (name) => String(fields.get(name) ?? "").trim() || undefined;
  const common = { background: true, environment: text("environment"), tags: ["playground"] };
  const messages = text("message") ? [{ type: "user", value: fields.get("message") }] : [];
  const flow = text("flow");
  if (flow) {
    const given = [...fields].filter(([name, value]) => name.startsWith("parameters.") && value !== "");
    const parameters = Object.fromEntries(given.map(([name, value]) => [name.slice("parameters.".length), value]));
    // What is no number goes as typed, for the gateway to refuse. NaN would be written as null, which means "any".
    const version = Number(text("version")) || text("version");
    const body = { ...common, parameters, messages, version, overrideModel: text("overrideModel") };
    return [`flows/${encodeURIComponent(flow)}/runs`, JSON.stringify(body)];
  }
  const variables = text("variables") ?? "{}";
  try {
    JSON.parse(variables);
  } catch (cause) {
    throw new Error(`The variables are not JSON: ${cause}`, { cause });
  }
  const serverTools = fields.getAll("serverTools");
  const body = { ...common, model: text("model"), systemPrompt: text("systemPrompt"), messages, serverTools };
  // The variables go in as they were typed: parsing them would round a long id.
  return ["generate", `{"variables":${variables},${JSON.stringify(body).slice(1)}`];
}

/** @param {Transcript} transcript */
async function start(transcript) {
  const fields = new FormData(form);
  const [path, body] = describe(fields);
  const response = await post(`/console/playground/${path}`, body, {
    "content-type": "application/json",
    "x-shuttle-callback-url": String(fields.get("callbackUrl")),
    "x-shuttle-callback-token": String(fields.get("callbackToken")),
  });
  if (response.headers.get("content-type") !== "application/json") {
    throw new Error(`The console answered ${response.status}.`);
  }
  const reply = await response.json();
  if (!response.ok) return transcript.show({ type: "run.failed", data: reply });
  // A reload, or the way back from the run's page, then shows the same run.
  const url = new URL(location.href);
  url.searchParams.set("run", reply.id);
  history.replaceState(history.state, "", url);
  transcript.follow(reply.id);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (runButton.disabled) return;
  const transcript = new Transcript();
  log.scrollIntoView({ block: "nearest" });
  start(transcript).catch((error) => transcript.fail(error));
});
const lastRun = new URLSearchParams(location.search).get("run");
if (lastRun) new Transcript().follow(lastRun);
