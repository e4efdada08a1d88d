use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::json::{Json, arguments};
use crate::{Call, File, HttpRequest, Item, Role, Tool, ToolChoice, ToolResult, Transcript};

pub(super) const DOCUMENT_FORMATS: [(&str, &str); 9] = [
    ("pdf", "application/pdf"),
    ("csv", "text/csv"),
    ("doc", "application/msword"),
    ("docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    ("xls", "application/vnd.ms-excel"),
    ("xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    ("html", "text/html"),
    ("txt", "text/plain"),
    ("md", "text/markdown"),
];

pub(super) fn transcript(request: &HttpRequest) -> Transcript {
    let body = &request.json;
    let (model, action) = request.path.trim_start_matches("/model/").rsplit_once('/').unwrap_or_default();
    let choice = &body["toolConfig"]["toolChoice"];
    let tool = |spec: &Value| Tool {
        name: spec["name"].text().to_owned(),
        description: spec["description"].text().to_owned(),
        schema: spec["inputSchema"]["json"].clone(),
        strict: spec["strict"].as_bool(),
    };
    let mut transcript = Transcript {
        model: percent_decode_str(model).decode_utf8_lossy().into_owned(),
        stream: action == "converse-stream",
        tools: body["toolConfig"]["tools"].list().iter().filter_map(|tool| tool.get("toolSpec")).map(tool).collect(),
        tool_choice: match choice["tool"]["name"].owned() {
            Some(name) => ToolChoice::Named(name),
            None if choice.has("any") => ToolChoice::Any,
            None if body["additionalModelRequestFields"]["tool_choice"]["type"] == "none" => ToolChoice::None,
            None => ToolChoice::Auto,
        },
        response_schema: body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"]
            .as_str()
            .map(arguments),
        max_tokens: body["inferenceConfig"]["maxTokens"].as_u64(),
        ..Transcript::default()
    };
    transcript.extend(items(Role::System, &body["system"]));
    for message in body["messages"].list() {
        transcript.extend(items(Role::named(message["role"].text()), &message["content"]));
    }
    transcript
}

fn items(role: Role, content: &Value) -> Vec<Item> {
    content.list().iter().flat_map(Json::entries).filter_map(|(kind, block)| item(role, kind, block)).collect()
}

fn item(role: Role, kind: &str, block: &Value) -> Option<Item> {
    let id = block["toolUseId"].text();
    Some(match kind {
        "text" | "json" => Item::Text(role, block.plain()),
        "reasoningContent" => Item::Reasoning {
            text: block["reasoningText"]["text"].text().to_owned(),
            signature: block["reasoningText"]["signature"].owned().or(block["redactedContent"].owned()),
        },
        "toolUse" => Item::Call(Call {
            id: id.to_owned(),
            name: block["name"].text().to_owned(),
            arguments: block["input"].clone(),
        }),
        "toolResult" => Item::Result(ToolResult::of(id, block["status"] == "error", items(role, &block["content"]))),
        "image" | "video" | "document" => {
            let format = block["format"].text();
            let known = DOCUMENT_FORMATS.iter().find(|(name, _)| *name == format);
            let media_type = known.map_or(format!("{kind}/{format}"), |(_, media_type)| (*media_type).to_owned());
            Item::File(File {
                name: block["name"].owned(),
                ..File::base64(&media_type, block["source"]["bytes"].text())
            })
        }
        _ => return None,
    })
}
