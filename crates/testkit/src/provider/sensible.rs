//! What a fake says when nothing is scripted.

use serde_json::{Map, Value, json};

use super::reply::Part;
use crate::json::Json;
use crate::{Item, Tool, ToolChoice, Transcript};

const MAX_SAMPLE_DEPTH: usize = 16;
const MAX_SAMPLE_LENGTH: u64 = 64;

pub(super) fn parts(transcript: &Transcript, thinks: bool) -> Vec<Part> {
    let part = super::plan::next_step(transcript).or_else(|| choose(transcript).map(call));
    let thinks = thinks && matches!(part, Some(Part::Call { .. }));
    let thought =
        Part::Reasoning { text: "A tool will help here.".to_owned(), redacted: false, signature: String::new() };
    thinks.then_some(thought).into_iter().chain([part.unwrap_or_else(|| Part::Text(answer(transcript)))]).collect()
}

fn call(tool: &Tool) -> Part {
    let arguments = Some(sample(&tool.schema, &tool.schema, 0)).filter(Value::is_object).unwrap_or(json!({}));
    Part::Call { id: Some(String::new()), name: tool.name.clone(), arguments: arguments.to_string() }
}

fn choose(transcript: &Transcript) -> Option<&Tool> {
    let (tools, news) = (&transcript.tools, transcript.news());
    match &transcript.tool_choice {
        ToolChoice::None => None,
        ToolChoice::Named(name) => tools.iter().find(|tool| tool.name == *name),
        ToolChoice::Auto if news.iter().any(|item| matches!(item, Item::Result(_))) => None,
        ToolChoice::Auto | ToolChoice::Any => {
            let last_text = if let Some(Item::Text(_, text)) = news.last() { text.as_str() } else { "" };
            let mut words = last_text.split(|next: char| !next.is_alphanumeric() && !"_-".contains(next));
            words.find_map(|word| tools.iter().find(|tool| tool.name == word)).or(tools.first())
        }
    }
}

fn answer(transcript: &Transcript) -> String {
    if let Some(schema) = &transcript.response_schema {
        return sample(schema, schema, 0).to_string();
    }
    let news = Transcript { items: transcript.news().to_vec(), ..Transcript::default() };
    let results: Vec<_> = news.results().iter().map(|result| result.content.as_str()).collect();
    if results.is_empty() {
        format!("You said: {}", news.texts().join(" "))
    } else {
        format!("The tools said: {}", results.join(" | "))
    }
}

/// The least value that fits the common keywords of a schema.
fn sample(schema: &Value, root: &Value, depth: usize) -> Value {
    if depth > MAX_SAMPLE_DEPTH {
        return Value::Null;
    }
    let inner = |schema| sample(schema, root, depth + 1);
    if let Some(target) = schema["$ref"].text().strip_prefix('#').and_then(|pointer| root.pointer(pointer)) {
        return inner(target);
    }
    if let Some(given) = schema.get("const").or(schema["enum"].get(0)) {
        return given.clone();
    }
    let branches = schema["anyOf"].get(0).into_iter().chain(schema["oneOf"].get(0)).chain(schema["allOf"].list());
    let mut branches = branches.map(inner).peekable();
    let length = |key: &str| schema[key].as_u64().unwrap_or(0).min(MAX_SAMPLE_LENGTH) as usize;
    match schema["type"].get(0).unwrap_or(&schema["type"]).text().to_lowercase().as_str() {
        "string" => format!("{:x<1$}", "sample", length("minLength")).into(),
        "integer" | "number" => schema.get("minimum").or(schema.get("maximum")).cloned().unwrap_or(json!(1)),
        "boolean" => true.into(),
        "null" => Value::Null,
        "array" => vec![inner(&schema["items"]); length("minItems")].into(),
        "" if branches.peek().is_some_and(|branch| !branch.is_object()) => branches.next().unwrap_or_default(),
        _ => {
            let mut object: Map<_, _> = branches.filter_map(|branch| branch.as_object().cloned()).flatten().collect();
            let alternative = schema["anyOf"].get(0).unwrap_or(&schema["oneOf"][0]);
            for name in schema["required"].list().iter().chain(alternative["required"].list()).map(Json::text) {
                if schema["properties"].has(name) || !object.contains_key(name) {
                    object.insert(name.to_owned(), inner(&schema["properties"][name]));
                }
            }
            object.into()
        }
    }
}
