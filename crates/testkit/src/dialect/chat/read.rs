use serde_json::Value;

use crate::json::{Json, arguments, blocks};
use crate::{Call, File, HttpRequest, Item, Role, Tool, ToolChoice, ToolResult, Transcript};

pub(super) fn transcript(request: &HttpRequest) -> Transcript {
    let body = &request.json;
    Transcript { response_schema: body["response_format"]["json_schema"].get("schema").cloned(), ..conversation(body) }
}

/// All that Cohere's requests share with these.
pub(crate) fn conversation(body: &Value) -> Transcript {
    let mut transcript = Transcript {
        model: body["model"].text().to_owned(),
        stream: body["stream"] == true,
        tools: body["tools"].list().iter().filter_map(|tool| tool.get("function")).map(function_tool).collect(),
        tool_choice: tool_choice(&body["tool_choice"]),
        max_tokens: body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64()),
        ..Transcript::default()
    };
    for message in body["messages"].list() {
        let role = Role::named(message["role"].text());
        let content = blocks(&message["content"]);
        let content = content.iter().filter_map(|part| item(role, part));
        if message["role"] == "tool" {
            transcript.push(Item::Result(ToolResult::of(message["tool_call_id"].text(), false, content)));
            continue;
        }
        let thought = message["reasoning_content"].owned().or(message["reasoning"].owned());
        transcript.extend(thought.map(|text| Item::Reasoning { text, signature: None }));
        transcript.extend(message["reasoning_details"].list().iter().map(|detail| Item::Reasoning {
            text: detail["text"].text().to_owned(),
            signature: detail["signature"].owned().or(detail["data"].owned()),
        }));
        transcript.extend(message["tool_plan"].owned().map(|plan| Item::Text(role, plan)));
        transcript.extend(content);
        transcript.extend(message["tool_calls"].list().iter().map(|call| {
            Item::Call(Call {
                id: call["id"].text().to_owned(),
                name: call["function"]["name"].text().to_owned(),
                arguments: arguments(&call["function"]["arguments"].plain()),
            })
        }));
    }
    transcript
}

pub(crate) fn function_tool(function: &Value) -> Tool {
    Tool {
        name: function["name"].text().to_owned(),
        description: function["description"].text().to_owned(),
        schema: function["parameters"].clone(),
        strict: function["strict"].as_bool(),
    }
}

pub(crate) fn tool_choice(choice: &Value) -> ToolChoice {
    if let Some(name) = choice["function"]["name"].owned().or(choice["name"].owned()) {
        return ToolChoice::Named(name);
    }
    match choice.get("mode").unwrap_or(choice).text().to_lowercase().as_str() {
        "none" => ToolChoice::None,
        "required" | "any" => ToolChoice::Any,
        _ => ToolChoice::Auto,
    }
}

/// An image or document, from the object that holds its URL or data.
pub(crate) fn file(holder: &Value) -> Item {
    let fields = ["url", "image_url", "document_url", "file_data", "file_url", "file_id"];
    let source = fields.iter().find_map(|field| holder[field].as_str()).unwrap_or_default();
    Item::File(File { name: holder["filename"].owned().or(holder["document_name"].owned()), ..File::at(source) })
}

fn item(role: Role, part: &Value) -> Option<Item> {
    Some(match part["type"].text() {
        "text" if part["text"] == "" && role == Role::Assistant => return None,
        "text" => Item::Text(role, part["text"].text().to_owned()),
        "document" => Item::Text(role, part["document"]["data"].plain()),
        "thinking" => Item::Reasoning {
            text: blocks(&part["thinking"]).iter().map(|chunk| chunk["text"].text()).collect(),
            signature: part["signature"].owned(),
        },
        kind @ ("image_url" | "document_url" | "file") => file(if part[kind].is_object() { &part[kind] } else { part }),
        _ => return None,
    })
}
