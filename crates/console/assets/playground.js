// Starts a run on the gateway's own routes, and shows its events as they arrive. All that comes back is set as text.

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
 * @typedef {{ type: "run.started" | "message" | "toolCall.delta", runId: string }
 *   | { type: "content.delta" | "reasoning.delta", data: { value: string } }
 *   | { type: "tool.started" | "tool.completed" | "tool.failed", data: Call }
 *   | { type: "run.completed", data: { status: string, usage: Usage, warnings: Problem[] } }
 *   | { type: "run.failed", data: Problem & { runId?: string, warnings?: Problem[] } }} RunEvent
 */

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

/** One run's events on the page. */
class Transcript {
  head = copy("started");
  /** @type {Map<string, HTMLElement>} */
  calls = new Map();
  /** @type {{ kind: string, block: HTMLElement } | undefined} The text that is being written. */
  open;
  hasEnded = false;

  constructor() {
    log.replaceChildren(this.head);
  }

  /** @param {RunEvent} event */
  show(event) {
    switch (event.type) {
      case "run.started":
        return this.link(event.runId);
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
        return this.end("Failed", event.data.warnings);
    }
  }

  /** @param {string} id */
  link(id) {
    slot(fill(this.head, { link: id }), "link").setAttribute("href", `/console/runs/${encodeURIComponent(id)}`);
  }

  /**
   * @param {string} kind
   * @param {string} text
   */
  write(kind, text) {
    if (this.open?.kind !== kind) this.open = { kind, block: log.appendChild(copy(kind)) };
    slot(this.open.block, "text").append(text);
  }

  /**
   * @param {Call} call
   * @param {boolean} hasEnded
   */
  call(call, hasEnded) {
    const key = `${call.round} ${call.id}`;
    const block = this.calls.get(key) ?? log.appendChild(copy("call"));
    this.calls.set(key, block);
    this.open = undefined;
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
    this.hasEnded = true;
    setStatus(this.head, status);
    log.append(...warnings.map((warning) => note("warning", warning)));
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
  const common = { stream: true, environment: text("environment"), tags: ["playground"] };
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

/**
 * @param {Transcript} transcript
 * @param {AbortSignal} signal
 */
async function run(transcript, signal) {
  const fields = new FormData(form);
  const [path, body] = describe(fields);
  // The user may have signed in again since this page was drawn.
  const session = await redraw("/console/playground?model=", "sign-out");
  const headers = {
    "content-type": "application/json",
    "x-csrf-token": session.querySelector("input")?.value ?? "",
    "x-shuttle-callback-url": String(fields.get("callbackUrl")),
    "x-shuttle-callback-token": String(fields.get("callbackToken")),
  };
  const response = await fetch(`/console/playground/${path}`, { method: "POST", headers, body, signal });
  if (response.headers.get("content-type") === "application/json") {
    return transcript.show({ type: "run.failed", data: await response.json() });
  }
  if (!response.ok || !response.body) {
    throw new Error(`The console answered ${response.status}.`);
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) transcript.show(JSON.parse(line.slice("data:".length)));
    }
  }
  if (!transcript.hasEnded) throw new Error("The stream broke off. The run's own page says how it ended.");
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (runButton.disabled) return;
  const transcript = new Transcript();
  const stop = new AbortController();
  stopButton.onclick = () => stop.abort();
  [runButton.disabled, stopButton.hidden] = [true, false];
  log.scrollIntoView({ block: "nearest" });
  try {
    await run(transcript, stop.signal);
  } catch (error) {
    if (stop.signal.aborted) transcript.end("Cancelled");
    else if (error instanceof SignedOut) log.replaceChildren(copy("signed-out"));
    else transcript.show({ type: "run.failed", data: { message: /** @type {Error} */ (error).message } });
  }
  [runButton.disabled, stopButton.hidden] = [false, true];
});
