use serde_json::Value;

use crate::dialect::Context;
use crate::json::Json;
use crate::{Call, File, HttpRequest, Item, Role, Tool, ToolChoice, ToolResult, Transcript};

/// Fields whose keys are the user's own.
const FREE_FORM: [&str; 8] = [
    "args",
    "response",
    "parameters",
    "parametersJsonSchema",
    "responseSchema",
    "responseJsonSchema",
    "schema",
    "labels",
];

/// The model's generation. A name without a number is of the newest.
pub(crate) fn version(context: &Context) -> f32 {
    match context.model() {
        // AI Studio now reroutes these.
        "gemini-2.5-pro" | "gemini-2.5-flash" if context.strict => 3.8,
        "gemini-helium" => 4.0,
        model => model.split('-').nth(1).and_then(|number| number.parse().ok()).unwrap_or(3.8),
    }
}

/// The API takes each field in snake case too.
pub(super) fn camel_cased(value: &Value) -> Value {
    match value {
        Value::Array(list) => list.iter().map(camel_cased).collect(),
        Value::Object(_) => {
            let entry = |(key, value): (&str, &Value)| {
                let mut words = key.split('_');
                let mut name = words.next().unwrap_or_default().to_owned();
                for mut letters in words.map(str::chars) {
                    name.extend(letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters));
                }
                let value = if FREE_FORM.contains(&name.as_str()) { value.clone() } else { camel_cased(value) };
                (name, value)
            };
            value.entries().map(entry).collect()
        }
        other => other.clone(),
    }
}

pub(super) fn declarations(body: &Value) -> impl Iterator<Item = &Value> {
    let tools = if body["tools"].is_object() { std::slice::from_ref(&body["tools"]) } else { body["tools"].list() };
    tools.iter().flat_map(|tool| tool["functionDeclarations"].list())
}

pub(super) fn transcript(request: &HttpRequest) -> Transcript {
    let body = camel_cased(&request.json);
    let target = request.path.rsplit_once("/models/").and_then(|(_, rest)| rest.rsplit_once(':')).unwrap_or_default();
    let (config, calling) = (&body["generationConfig"], &body["toolConfig"]["functionCallingConfig"]);
    let tool = |function: &Value| Tool {
        name: function["name"].text().to_owned(),
        description: function["description"].text().to_owned(),
        schema: function.get("parametersJsonSchema").unwrap_or(&function["parameters"]).clone(),
        strict: None,
    };
    let schemas =
        [&config["responseJsonSchema"], &config["responseSchema"], &config["responseFormat"]["text"]["schema"]];
    let mut transcript = Transcript {
        model: target.0.to_owned(),
        stream: target.1 == "streamGenerateContent",
        tools: declarations(&body).map(tool).collect(),
        tool_choice: match (calling["mode"].text().to_uppercase().as_str(), calling["allowedFunctionNames"].list()) {
            ("NONE", _) => ToolChoice::None,
            ("ANY", [only]) => ToolChoice::Named(only.text().to_owned()),
            ("ANY", _) => ToolChoice::Any,
            _ => ToolChoice::Auto,
        },
        response_schema: schemas.into_iter().find(|schema| !schema.is_null()).cloned(),
        max_tokens: config["maxOutputTokens"].as_u64(),
        ..Transcript::default()
    };
    transcript.extend(items(Role::System, &body["systemInstruction"]));
    for content in body["contents"].list() {
        transcript.extend(items(Role::named(content["role"].text()), content));
    }
    transcript
}

fn items(role: Role, content: &Value) -> Vec<Item> {
    let signature = |part: &Value| {
        part["thoughtSignature"]
            .owned()
            .map(|signature| Item::Reasoning { text: String::new(), signature: Some(signature) })
    };
    content["parts"].list().iter().flat_map(|part| [signature(part), item(role, part)]).flatten().collect()
}

fn item(role: Role, part: &Value) -> Option<Item> {
    if let Some(call) = part.get("functionCall") {
        let arguments = call.get("args").cloned().unwrap_or(serde_json::json!({}));
        return Some(Item::Call(Call {
            id: call["id"].text().to_owned(),
            name: call["name"].text().to_owned(),
            arguments,
        }));
    }
    if let Some(result) = part.get("functionResponse") {
        let response = &result["response"];
        let content = match response.entries().collect::<Vec<_>>()[..] {
            [("output" | "error", only)] => only.plain(),
            _ => response.to_string(),
        };
        let parts = [Item::Text(role, content)].into_iter().chain(items(role, result));
        return Some(Item::Result(ToolResult::of(result["id"].text(), response.has("error"), parts)));
    }
    if let Some(blob) = part.get("inlineData").or(part.get("fileData")) {
        let file = File::base64(blob["mimeType"].text(), blob["data"].text());
        return Some(Item::File(File { name: blob["displayName"].owned(), url: blob["fileUri"].owned(), ..file }));
    }
    let text = part["text"].owned().filter(|text| !text.is_empty())?;
    Some(if part["thought"] == true { Item::Reasoning { text, signature: None } } else { Item::Text(role, text) })
}
