use serde_json::Value;

use crate::json::{Json, blocks};
use crate::{Call, File, HttpRequest, Item, Role, Tool, ToolChoice, ToolResult, Transcript};

pub(super) fn transcript(request: &HttpRequest) -> Transcript {
    let body = &request.json;
    let in_path = request.path.rsplit_once("/models/").and_then(|(_, rest)| rest.rsplit_once(':'));
    let tool = |tool: &Value| Tool {
        name: tool["name"].text().to_owned(),
        description: tool["description"].text().to_owned(),
        schema: tool["input_schema"].clone(),
        strict: tool["strict"].as_bool(),
    };
    let mut transcript = Transcript {
        model: in_path.map_or(body["model"].text(), |(model, _)| model).to_owned(),
        stream: body["stream"] == true,
        tools: body["tools"].list().iter().filter(|tool| is_custom(tool)).map(tool).collect(),
        tool_choice: match body["tool_choice"]["type"].text() {
            "none" => ToolChoice::None,
            "any" => ToolChoice::Any,
            "tool" => ToolChoice::Named(body["tool_choice"]["name"].text().to_owned()),
            _ => ToolChoice::Auto,
        },
        response_schema: body["output_config"]["format"].get("schema").cloned(),
        max_tokens: body["max_tokens"].as_u64(),
        ..Transcript::default()
    };
    transcript.extend(items(Role::System, &body["system"]));
    for message in body["messages"].list() {
        transcript.extend(items(Role::named(message["role"].text()), &message["content"]));
    }
    transcript
}

pub(super) fn is_custom(tool: &Value) -> bool {
    matches!(tool["type"].text(), "" | "custom")
}

fn items(role: Role, content: &Value) -> Vec<Item> {
    blocks(content).iter().filter_map(|block| item(role, block)).collect()
}

fn item(role: Role, block: &Value) -> Option<Item> {
    let field = |name: &str| block[name].text().to_owned();
    Some(match block["type"].text() {
        "text" => Item::Text(role, field("text")),
        "thinking" => Item::Reasoning { text: field("thinking"), signature: block["signature"].owned() },
        "redacted_thinking" => Item::Reasoning { text: String::new(), signature: block["data"].owned() },
        "tool_use" => Item::Call(Call { id: field("id"), name: field("name"), arguments: block["input"].clone() }),
        "tool_result" => {
            let failed = block["is_error"] == true || block["status"] == "failed";
            Item::Result(ToolResult::of(block["tool_use_id"].text(), failed, items(role, &block["content"])))
        }
        "image" | "document" => {
            let source = &block["source"];
            let mut file = File::base64(source["media_type"].text(), source["data"].text());
            if source["type"] == "text" {
                file.data = source["data"].text().into();
            }
            Item::File(File { name: block["title"].owned(), url: source["url"].owned(), ..file })
        }
        _ => return None,
    })
}
