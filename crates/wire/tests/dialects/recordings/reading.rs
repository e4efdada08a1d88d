//! A slow and plain reading of each dialect's replies, which shares nothing with the crate's.

use serde_json::{Value, json};
use toolgate_wire::FinishReason::{self, *};

#[derive(Debug, Default, PartialEq)]
pub struct Reading {
    pub text: String,
    /// Without white space, since the parts of a summary may be joined in any way.
    pub reasoning: String,
    pub calls: Vec<Call>,
    pub finish: Option<FinishReason>,
    /// Input, of which read from the cache and written to it; output, of which reasoning.
    pub tokens: Option<[u64; 5]>,
    /// Words that the error must have, if the reply is one.
    pub failure: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Call {
    pub id: String,
    name: String,
    arguments: String,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn count(value: &Value) -> u64 {
    value.as_f64().unwrap_or_default() as u64
}

impl Reading {
    pub fn thought(&mut self, words: &Value) {
        self.reasoning.extend(text(words).split_whitespace());
    }

    pub fn call(&mut self, id: &Value, name: &Value, arguments: &Value) {
        let id = Some(text(id)).filter(|id| self.calls.iter().all(|call| call.id != *id)).unwrap_or_default();
        let arguments = if arguments.is_object() { arguments.to_string() } else { text(arguments).to_owned() };
        self.calls.push(Call { id: id.to_owned(), name: text(name).to_owned(), arguments });
    }

    fn arguments(&mut self, fragment: &Value) {
        self.calls.last_mut().into_iter().for_each(|call| call.arguments += text(fragment));
    }

    fn end(&mut self, reason: &Value) {
        self.finish = Some(match text(reason).to_lowercase().as_str() {
            "" => return,
            "stop" | "end_turn" | "complete" | "completed" | "tool_use" | "tool_call" | "tool_calls" => EndTurn,
            "length" | "max_tokens" | "max_output_tokens" => MaxTokens,
            "stop_sequence" => StopSequence,
            "content_filter" | "safety" => ContentFilter,
            _ => return self.failure = Some(text(reason).to_owned()),
        });
    }

    /// With the arguments spelt in one way.
    pub fn normalised(mut self) -> Self {
        for Call { arguments, .. } in &mut self.calls {
            *arguments = serde_json::from_str(arguments).map_or(arguments.clone(), |value: Value| value.to_string());
        }
        self
    }

    /// As the caller should get it: a call that was cut off is left out, and one without arguments has `{}`.
    pub fn settled(mut self) -> Self {
        match self.finish {
            Some(MaxTokens) => _ = self.calls.pop(),
            Some(EndTurn) if !self.calls.is_empty() => self.finish = Some(ToolUse),
            _ => {}
        }
        let empty = self.calls.iter_mut().filter(|call| ["", "null"].contains(&call.arguments.as_str()));
        empty.for_each(|call| call.arguments = "{}".into());
        self.normalised()
    }
}

/// A whole reply is one event. A stream that starts with a zero byte is Bedrock's.
pub fn events(mut body: &[u8], streamed: bool) -> Vec<Value> {
    if !streamed {
        return vec![serde_json::from_slice(body).unwrap()];
    }
    if body[0] != 0 {
        let data = str::from_utf8(body).unwrap().lines().filter_map(|line| line.strip_prefix("data:"));
        return data.filter(|data| data.trim() != "[DONE]").map(|data| serde_json::from_str(data).unwrap()).collect();
    }
    let mut events = Vec::new();
    while !body.is_empty() {
        let [total, headers] = [0, 4].map(|at| u32::from_be_bytes(body[at..at + 4].try_into().unwrap()) as usize);
        events.push(serde_json::from_slice(&body[12 + headers..total - 4]).unwrap());
        body = &body[total..];
    }
    events
}

pub fn anthropic(events: &[Value], found: &mut Reading) {
    let (mut usage, mut in_call) = (json!({}), false);
    for event in events {
        for block in list(&event["content"]).iter().chain(event.get("content_block")) {
            in_call = block["type"] == "tool_use";
            found.text += text(&block["text"]);
            found.thought(&block["thinking"]);
            if in_call {
                found.call(
                    &block["id"],
                    &block["name"],
                    if event["type"] == "message" { &block["input"] } else { &Value::Null },
                );
            }
        }
        let delta = &event["delta"];
        found.text += text(&delta["text"]);
        found.thought(&delta["thinking"]);
        if in_call {
            found.arguments(&delta["partial_json"]);
        }
        found.end(event.get("stop_reason").unwrap_or(&delta["stop_reason"]));
        for (key, value) in event.get("message").unwrap_or(event)["usage"].as_object().into_iter().flatten() {
            usage[key] = value.clone();
        }
    }
    let [read, written] = [&usage["cache_read_input_tokens"], &usage["cache_creation_input_tokens"]].map(count);
    let [output, thinking] = [&usage["output_tokens"], &usage["output_tokens_details"]["thinking_tokens"]].map(count);
    found.tokens = Some([count(&usage["input_tokens"]) + read + written, read, written, output, thinking]);
}

pub fn chat(events: &[Value], found: &mut Reading) {
    let mut refused = false;
    for event in events {
        found.failure = found.failure.take().or(event["error"]["message"].as_str().map(Into::into));
        for choice in list(&event["choices"]).iter().filter(|choice| count(&choice["index"]) == 0) {
            let message = choice.get("delta").unwrap_or(&choice["message"]);
            refused |= !text(&message["refusal"]).is_empty();
            found.text += text(&message["content"]);
            found.text += text(&message["refusal"]);
            for part in list(&message["content"]) {
                found.text += text(&part["text"]);
                list(&part["thinking"]).iter().for_each(|thought| found.thought(&thought["text"]));
            }
            // The details repeat the plain field, where there is one.
            match [&message["reasoning"], &message["reasoning_content"]].iter().find(|words| !text(words).is_empty()) {
                Some(words) => found.thought(words),
                None => list(&message["reasoning_details"])
                    .iter()
                    .for_each(|detail| found.thought(detail.get("summary").unwrap_or(&detail["text"]))),
            }
            for call in list(&message["tool_calls"]) {
                match &call["function"]["name"] {
                    name if text(name).is_empty() => found.arguments(&call["function"]["arguments"]),
                    name => found.call(&call["id"], name, &call["function"]["arguments"]),
                }
            }
            found.end(&choice["finish_reason"]);
        }
        if let Some(usage) = [&event["usage"], &event["x_groq"]["usage"]].into_iter().find(|usage| usage.is_object()) {
            let (listed, details) = (count(&usage["prompt_tokens"]), &usage["prompt_tokens_details"]);
            // Mistral counts audio beside the prompt, not in it.
            let input = listed + usage.get("prompt_audio_seconds").map_or(0, |_| count(&details["audio_tokens"]));
            let read = [&details["cached_tokens"], &usage["num_cached_tokens"], &usage["prompt_cache_hit_tokens"]];
            // Some hosts count reasoning only in the total.
            let output = count(&usage["total_tokens"]) - input;
            let unlisted = output - count(&usage["completion_tokens"]);
            let reasoning = count(&usage["completion_tokens_details"]["reasoning_tokens"]).max(unlisted);
            let written = count(&details["cache_write_tokens"]);
            found.tokens = Some([input, read.map(count).into_iter().max().unwrap(), written, output, reasoning]);
        }
    }
    if let Some(rest) = found.text.strip_prefix("<think>").map(str::to_owned) {
        let (thought, answer) = rest.split_once("</think>").unwrap_or((&rest, ""));
        found.thought(&thought.into());
        found.text = answer.trim_start().to_owned();
    }
    // Snowflake gives no reason at all.
    if found.finish.is_none_or(|finish| finish == EndTurn) {
        found.finish = Some(if refused { Refusal } else { EndTurn });
    }
}

/// Reads a stream by its finished items and its last event, and so by none of its deltas.
pub fn responses(events: &[Value], found: &mut Reading) {
    let last = events.last().unwrap();
    let response = last.get("response").unwrap_or(last);
    found.end(response["incomplete_details"].get("reason").unwrap_or(&response["status"]));
    let done = events.iter().filter(|event| event["type"] == "response.output_item.done").map(|event| &event["item"]);
    for item in done.chain(list(&last["output"])) {
        let parts = list(&item["summary"]).iter().chain(list(&item["content"]));
        match text(&item["type"]) {
            "function_call" => found.call(&item["call_id"], &item["name"], &item["arguments"]),
            "reasoning" => parts.for_each(|part| found.thought(&part["text"])),
            "message" => parts.for_each(|part| {
                found.text += text(part.get("refusal").unwrap_or(&part["text"]));
                found.finish = if part["type"] == "refusal" { Some(Refusal) } else { found.finish };
            }),
            _ => {}
        }
    }
    let (usage, cache) = (&response["usage"], &response["usage"]["input_tokens_details"]);
    let [output, reasoning] = [&usage["output_tokens"], &usage["output_tokens_details"]["reasoning_tokens"]];
    let counts = [&usage["input_tokens"], &cache["cached_tokens"], &cache["cache_write_tokens"], output, reasoning];
    found.tokens = usage.is_object().then(|| counts.map(count));
}

pub fn gemini(events: &[Value], found: &mut Reading) {
    for event in events {
        for candidate in list(&event["candidates"]).iter().filter(|candidate| count(&candidate["index"]) == 0) {
            for part in list(&candidate["content"]["parts"]) {
                match part.get("functionCall") {
                    Some(call) => found.call(&call["id"], &call["name"], &call["args"]),
                    None if part["thought"] == true => found.thought(&part["text"]),
                    None => found.text += text(&part["text"]),
                }
            }
            found.end(&candidate["finishReason"]);
        }
        let tokens = |kind: &str| count(&event["usageMetadata"][format!("{kind}TokenCount")]);
        let input = tokens("prompt") + tokens("toolUsePrompt");
        if input > 0 {
            found.tokens = Some([input, tokens("cachedContent"), 0, tokens("total") - input, tokens("thoughts")]);
        }
    }
}

pub fn bedrock(events: &[Value], found: &mut Reading) {
    let mut in_call = false;
    for event in events {
        let blocks = list(&event["output"]["message"]["content"]).iter();
        for block in blocks.chain(event.get("start")).chain(event.get("delta")) {
            found.text += text(&block["text"]);
            list(&block["citationsContent"]["content"]).iter().for_each(|cited| found.text += text(&cited["text"]));
            found
                .thought(&block["reasoningContent"].get("reasoningText").unwrap_or(&block["reasoningContent"])["text"]);
            let call = &block["toolUse"];
            if call["name"].is_string() {
                in_call = call["type"] != "server_tool_use";
                in_call.then(|| found.call(&call["toolUseId"], &call["name"], &call["input"]));
            } else if in_call {
                found.arguments(&call["input"]);
            }
        }
        found.end(&event["stopReason"]);
        let tokens = |kind: &str| count(&event["usage"][format!("{kind}Tokens")]);
        if event["usage"].is_object() {
            let input = tokens("total") - tokens("output");
            found.tokens = Some([input, tokens("cacheReadInput"), tokens("cacheWriteInput"), tokens("output"), 0]);
        }
    }
}

pub fn cohere(events: &[Value], found: &mut Reading) {
    let one_or_many = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    for event in events {
        let body = event.get("delta").unwrap_or(event);
        for block in one_or_many(&body["message"]["content"]) {
            found.text += text(&block["text"]);
            found.thought(&block["thinking"]);
        }
        found.thought(&body["message"]["tool_plan"]);
        for call in one_or_many(&body["message"]["tool_calls"]) {
            match call["function"].get("name") {
                Some(name) => found.call(&call["id"], name, &call["function"]["arguments"]),
                None => found.arguments(&call["function"]["arguments"]),
            }
        }
        found.end(&body["finish_reason"]);
        if let Some(usage) = body.get("usage") {
            let tokens = |kind: &str| count(&usage["tokens"][format!("{kind}_tokens")]);
            found.tokens =
                Some([tokens("input"), count(&usage["cached_tokens"]), 0, tokens("output"), tokens("reasoning")]);
        }
    }
}
