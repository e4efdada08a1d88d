// A shop that serves its own tool, and runs a flow that calls it. See ../README.md.

import { hash, randomUUID, timingSafeEqual } from "node:crypto";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";

type Answer = [status: number, body: object];

const { TOOLGATE_URL, TOOLGATE_API_KEY, PORT = "8000" } = process.env;
if (!TOOLGATE_URL || !TOOLGATE_API_KEY) throw new Error("Set TOOLGATE_URL and TOOLGATE_API_KEY.");
const token = randomUUID();

// The comparison needs two values of one length, which digests are.
const isToken = (shown: string): boolean =>
  timingSafeEqual(hash("sha256", shown, "buffer"), hash("sha256", token, "buffer"));

async function categorize(item: string): Promise<Answer> {
  const reply = await fetch(new URL("/api/v1/flows/categorize/runs", TOOLGATE_URL), {
    method: "POST",
    headers: {
      Authorization: `Bearer ${TOOLGATE_API_KEY}`,
      "Content-Type": "application/json",
      "X-Shuttle-Callback-Url": origin(),
      "X-Shuttle-Callback-Token": token,
    },
    body: JSON.stringify({ parameters: { item } }),
  });
  if (!reply.ok) return [502, { error: ((await reply.json()) as { message: string }).message }];
  const run = (await reply.json()) as { id: string; status: string; output: string };
  // A degraded run has an answer too, but the model gave it without the tool's help.
  if (run.status !== "Succeeded") return [502, { error: `The run ${run.id} is degraded.` }];
  return [200, { answer: run.output, runId: run.id }];
}

async function route(request: IncomingMessage): Promise<Answer> {
  const { pathname, searchParams } = new URL(request.url ?? "/", origin());
  switch (`${request.method} ${pathname}`) {
    case "GET /tools/search":
      if (!isToken(String(request.headers["x-tool-token"]))) return [401, { error: "Only the gateway may call this." }];
      return [200, { product: searchParams.get("q"), categories: ["Footwear > Running > Trail"] }];
    case "POST /categorize":
      return categorize(searchParams.get("item") ?? "");
    default:
      return [404, { error: "There is no such route." }];
  }
}

const server = createServer(async (request, response) => {
  const [status, body] = await route(request).catch((error: unknown): Answer => [502, { error: String(error) }]);
  response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
});
const origin = (): string => `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
server.listen(Number(PORT), "127.0.0.1", () => console.log(`listening on ${origin()}`));
