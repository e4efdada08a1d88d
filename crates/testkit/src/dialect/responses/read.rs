use serde_json::{Value, json};

use crate::dialect::chat::{file, function_tool, tool_choice};
use crate::json::{Json, arguments, blocks};
use crate::{Call, HttpRequest, Item, Role, Tool, ToolResult, Transcript};

pub(super) fn transcript(request: &HttpRequest) -> Transcript {
    let body = &request.json;
    let mut transcript = Transcript {
        model: body["model"].text().to_owned(),
        stream: body["stream"] == true,
        system: body["instructions"].text().to_owned(),
        tools: declared(body).map(|(_, declaration)| tool(declaration)).collect(),
        tool_choice: tool_choice(&body["tool_choice"]),
        response_schema: body["text"]["format"].get("schema").cloned(),
        max_tokens: body["max_output_tokens"].as_u64(),
        items: body["input"].owned().map(|text| Item::Text(Role::User, text)).into_iter().collect(),
    };
    for item in body["input"].list() {
        let id = item["call_id"].text();
        match item["type"].text() {
            "" | "message" => transcript.extend(content(Role::named(item["role"].text()), &item["content"])),
            "reasoning" => transcript.push(Item::Reasoning {
                text: item["summary"].list().iter().map(|part| part["text"].text()).collect(),
                signature: item["encrypted_content"].owned(),
            }),
            "function_call" => transcript.push(Item::Call(Call {
                id: id.to_owned(),
                name: item["name"].text().to_owned(),
                arguments: arguments(item["arguments"].text()),
            })),
            "custom_tool_call" => transcript.push(Item::Call(Call {
                id: id.to_owned(),
                name: item["name"].text().to_owned(),
                arguments: json!({"input": item["input"]}),
            })),
            "function_call_output" | "custom_tool_call_output" => {
                transcript.push(Item::Result(ToolResult::of(id, false, content(Role::User, &item["output"]))));
            }
            _ => {}
        }
    }
    transcript
}

/// Each tool that the client runs, wherever it is declared, after its namespace's name or null.
pub(super) fn declared(body: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    let entries = [body].into_iter().chain(body["input"].list()).flat_map(|holder| holder["tools"].list());
    let tools = entries.flat_map(|entry| {
        entry["tools"].list().iter().map(|member| (&entry["name"], member)).chain([(&Value::Null, entry)])
    });
    tools.filter(|(_, tool)| tool["type"] == "function" || tool["type"] == "custom")
}

fn tool(declaration: &Value) -> Tool {
    let mut tool = function_tool(declaration);
    if declaration["type"] == "custom" {
        tool.schema = json!({"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]});
    }
    tool
}

fn content(role: Role, content: &Value) -> Vec<Item> {
    let item = |part: &Value| match part["type"].text() {
        "input_image" | "input_file" => file(part),
        _ => Item::Text(role, part.get("refusal").unwrap_or(&part["text"]).text().to_owned()),
    };
    blocks(content).iter().map(item).collect()
}
