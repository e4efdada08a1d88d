//! The settings of a request that every response to it repeats.

use crate::json::{Json, Members};

/// The fields that a response must have, each with its value for a request that leaves it out.
const DEFAULTS: [(&str, &str); 21] = [
    ("model", "null"),
    ("instructions", "null"),
    ("previous_response_id", "null"),
    ("store", "true"),
    ("background", "false"),
    ("max_output_tokens", "null"),
    ("max_tool_calls", "null"),
    ("temperature", "1.0"),
    ("top_p", "1.0"),
    ("presence_penalty", "0.0"),
    ("frequency_penalty", "0.0"),
    ("top_logprobs", "0"),
    ("truncation", r#""disabled""#),
    ("service_tier", r#""default""#),
    ("safety_identifier", "null"),
    ("prompt_cache_key", "null"),
    ("metadata", "{}"),
    ("parallel_tool_calls", "true"),
    ("tool_choice", r#""auto""#),
    ("text", r#"{"format":{"type":"text"}}"#),
    ("reasoning", r#"{"effort":null,"summary":null}"#),
];

/// `sent` has the request's members, or at least those that are repeated.
pub(super) fn echo(sent: &Members, tools: &[Json]) -> Json {
    Json::object(|echo| {
        for (name, default) in DEFAULTS {
            let value = sent.get(name).map(|value| match name {
                "text" => with_format(&value),
                "reasoning" => with_nulls(&value, &["effort", "summary"]),
                _ => value,
            });
            echo.entry(name, value.unwrap_or(Json::from_static(default)));
        }
        echo.array("tools", |list| tools.iter().for_each(|tool| list.item(completed_tool(tool))));
    })
}

fn with_format(text: &Json) -> Json {
    let mut text = Members::of(text);
    match text.get("format") {
        None => text.set("format.type", "text"),
        Some(format) if text.is("format.type", "json_schema") => {
            let is_strict = text.get("format.strict").unwrap_or(Json::from_static("false"));
            text.set("format", with_nulls(&format, &["description"])).set("format.strict", is_strict)
        }
        Some(_) => &mut text,
    }
    .to_json()
}

fn completed_tool(tool: &Json) -> Json {
    let needed = ["description", "parameters", "strict"];
    let members = Members::of(tool);
    let is_short = members.is("type", "function") && needed.iter().any(|name| members.iter().all(|it| it.0 != *name));
    if is_short { with_nulls(tool, &needed) } else { tool.clone() }
}

fn with_nulls(object: &Json, names: &[&str]) -> Json {
    let mut members = Members::of(object);
    for name in names {
        members.set(name, members.get(name));
    }
    members.to_json()
}
