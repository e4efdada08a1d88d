// Streams a tool loop with the Vercel AI SDK in each of its three dialects, and prints one line for each.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [url, apiKey, ...models] = process.argv.slice(2);
const settings = { baseURL: `${url}/v1`, apiKey };
const [openai, anthropic] = [createOpenAI(settings), createAnthropic(settings)];
const weather = tool({ inputSchema: z.object({ city: z.string() }), execute: () => "31C" });

for (const name of models) {
  for (const model of [openai.chat(name), openai.responses(name), anthropic(name)]) {
    const request = { model, prompt: "Weather?", tools: { weather }, maxOutputTokens: 2000, maxRetries: 0 };
    const result = streamText({ ...request, stopWhen: stepCountIs(2) });
    const calls: unknown[] = [];
    for await (const part of result.fullStream) {
      if (part.type === "error") throw part.error;
      if (part.type === "tool-call") calls.push(part.input);
    }
    console.log(JSON.stringify({ calls, text: await result.text }));
  }
}
