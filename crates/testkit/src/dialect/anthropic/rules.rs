use serde_json::Value;

use super::read::is_custom;
use crate::dialect::checks::{
    IMAGE_TYPES, Ids, Merged, Unpaired, among, blank, first_set, merged, missing_forced_tool, refuse_any, repeated,
    unknown_field, unpaired,
};
use crate::dialect::claude::{self, Claude};
use crate::dialect::{Context, Verdict};
use crate::json::{Json, blocks};

const NEW_VERSION: &str = "2026-10-21";
const FIELDS: &str = "max_tokens messages system tools tool_choice stream stop_sequences temperature top_p top_k \
    thinking output_config metadata service_tier cache_control container context_management mcp_servers inference_geo \
    safeguards";
const TOOL_FIELDS: &str = "type name description input_schema strict cache_control defer_loading input_examples \
    allowed_callers eager_input_streaming";

pub(super) fn check(context: &Context) -> Verdict {
    let body = context.body;
    let vertex = context.host.is_vertex();
    let version = if vertex { body["anthropic_version"].as_str() } else { context.request.header("anthropic-version") };
    let version = version.unwrap_or_default();
    refuse_if!(version.is_empty() && vertex, "anthropic_version: Field required");
    refuse_if!(version.is_empty(), "anthropic-version: header is required");
    let old_version = if vertex { "vertex-2023-10-16" } else { "2023-06-01" };
    refuse_if!(
        version != NEW_VERSION && version != old_version,
        "anthropic-version: \"{version}\" is not a valid version"
    );
    extra("", body, &format!("{FIELDS} {}", if vertex { "anthropic_version anthropic_beta" } else { "model" }))?;
    if version == NEW_VERSION {
        refuse_any(first_set(body, "temperature top_p top_k"), |field| {
            format!("`{field}` is deprecated for this model.")
        })?;
    }
    refuse_if!(context.model().is_empty(), "model: Field required");
    refuse_if!(context.transcript.max_tokens.unwrap_or(0) == 0, "max_tokens: Field required");
    refuse_if!(body["messages"].list().is_empty(), "messages: at least one message is required");
    refuse_if!(
        body["stop_sequences"].list().iter().any(|stop| blank(stop.text())),
        "stop_sequences: each stop sequence must contain non-whitespace"
    );
    extra("output_config.", &body["output_config"], "effort format task_budget")?;
    extra("output_config.format.", &body["output_config"]["format"], "type schema")?;
    extra("thinking.", &body["thinking"], "type budget_tokens display block_binding")?;
    tools(context)?;
    for (index, block) in body["system"].list().iter().enumerate() {
        self::block(&format!("system.{index}"), block)?;
    }
    for (index, message) in body["messages"].list().iter().enumerate() {
        self::message(context, index, message, version == NEW_VERSION)?;
    }
    let mut turns = merged(&body["messages"]);
    if body["tools"].list().iter().any(|tool| tool["type"] == "wait_20261101") {
        drop_later_results(&mut turns);
    }
    pairing(&turns)?;
    cache_marks(body)?;
    claude::check(context, body)
}

fn extra(at: &str, object: &Value, known: &str) -> Verdict {
    refuse_any(unknown_field(object, known), |field| format!("{at}{field}: Extra inputs are not permitted"))
}

fn tools(context: &Context) -> Verdict {
    let (tools, choice) = (context.body["tools"].list(), &context.body["tool_choice"]);
    for (index, tool) in tools.iter().enumerate().filter(|(_, tool)| is_custom(tool)) {
        extra(&format!("tools.{index}.custom."), tool, TOOL_FIELDS)?;
    }
    let fields = match choice["type"].text() {
        "auto" | "any" => "type disable_parallel_tool_use",
        "tool" => "type name disable_parallel_tool_use",
        "none" => "type",
        _ => {
            return refuse_any(context.body.get("tool_choice"), |_| {
                "tool_choice: Input does not match any of the expected tags".to_owned()
            });
        }
    };
    extra("tool_choice.", choice, fields)?;
    refuse_if!(
        tools.is_empty() && context.transcript.tool_choice.is_forced(),
        "tool_choice may only be specified while providing tools"
    );
    let missing = missing_forced_tool(context).filter(|name| tools.iter().all(|tool| tool["name"] != *name));
    refuse_any(missing, |name| format!("Tool '{name}' not found in provided tools"))
}

fn message(context: &Context, index: usize, message: &Value, new_version: bool) -> Verdict {
    let (at, role) = (format!("messages.{index}"), message["role"].text());
    extra(&format!("{at}."), message, if role == "system" { "role content output_config" } else { "role content" })?;
    let takes_system = index > 0 && !Claude::named(context.model()).is_some_and(|model| model.is_before_4_7());
    refuse_if!(
        !(among(role, "user assistant") || (role == "system" && takes_system)),
        "{at}: role '{role}' is not supported on this model"
    );
    let content = blocks(&message["content"]);
    refuse_if!(content.is_empty() || message["content"] == "", "{at}: {role} messages must have non-empty content");
    for (index, block) in content.iter().enumerate() {
        let (at, kind) = (format!("{at}.content.{index}"), block["type"].text());
        let misplaced = match role {
            "assistant" => among(kind, "tool_result image") || (kind == "document" && new_version),
            _ => among(kind, "tool_use thinking redacted_thinking"),
        };
        refuse_if!(misplaced, "{at}: `{kind}` blocks are not permitted within {role} turns");
        refuse_if!(
            new_version && role == "user" && kind == "text" && block.has("citations"),
            "{at}.text.citations: Extra inputs are not permitted"
        );
        self::block(&at, block)?;
    }
    Ok(())
}

fn block(at: &str, block: &Value) -> Verdict {
    let kind = block["type"].text();
    let fields = match kind {
        "text" => "text citations cache_control",
        "image" => "source cache_control",
        "document" => "source title context citations cache_control",
        "thinking" => "thinking signature",
        "redacted_thinking" => "data",
        "tool_use" => "id name input caller cache_control",
        "tool_result" => "tool_use_id content is_error status cache_control",
        _ => {
            let native = kind.contains("tool_") || among(kind, "compaction container_upload search_result");
            refuse_if!(!native, "{at}: Input tag '{kind}' found using 'type' does not match any of the expected tags");
            return Ok(());
        }
    };
    extra(&format!("{at}.{kind}."), block, &format!("type {fields}"))?;
    refuse_if!(kind == "text" && blank(block["text"].text()), "{at}: text content blocks must be non-empty");
    refuse_if!(kind == "thinking" && !block["thinking"].is_string(), "{at}.thinking.thinking: Field required");
    let media_types = match (kind, block["source"]["type"].text()) {
        ("image", "base64") => IMAGE_TYPES,
        ("document", "base64") => "application/pdf",
        ("document", "text") => "text/plain",
        _ => "",
    };
    refuse_if!(
        !media_types.is_empty() && !among(block["source"]["media_type"].text(), media_types),
        "{at}.{kind}.source.media_type: Input should be one of {media_types}"
    );
    if kind == "tool_result" {
        refuse_if!(block.has("is_error") && block.has("status"), "{at}: `is_error` and `status` cannot both be set");
        refuse_if!(
            block["content"].as_array().is_some_and(Vec::is_empty),
            "{at}: tool_result content cannot be an empty list"
        );
        for (index, inner) in block["content"].list().iter().enumerate() {
            self::block(&format!("{at}.content.{index}"), inner)?;
        }
    }
    Ok(())
}

/// A result that is `running` keeps its call open for another.
fn drop_later_results(turns: &mut [Merged]) {
    let mut running = std::collections::HashSet::new();
    for turn in turns {
        turn.blocks.retain(|block| {
            let id = block["tool_use_id"].text().to_owned();
            let is_later = running.remove(&id);
            if block["status"] == "running" {
                running.insert(id);
            }
            !is_later
        });
    }
}

fn pairing(turns: &[Merged]) -> Verdict {
    fn ids<'a>(turn: &'a Merged) -> Ids<'a> {
        let calls = turn.blocks.iter().filter(|block| block["type"] == "tool_use");
        // Results count only while nothing else has come before them.
        let results = turn.blocks.iter().take_while(|block| block["type"] == "tool_result");
        Ids {
            index: turn.index,
            calls: calls.map(|block| block["id"].text()).collect(),
            results: results.map(|block| block["tool_use_id"].text()).collect(),
        }
    }
    refuse_any(turns.iter().find(|turn| repeated(ids(turn).calls).is_some()), |turn| {
        format!("messages.{}: `tool_use` ids must be unique", turn.index)
    })?;
    let late = turns.iter().find_map(|turn| {
        let result = turn.blocks[ids(turn).results.len()..].iter().find(|block| block["type"] == "tool_result")?;
        Some((Unpaired::Orphan, turn.index, result["tool_use_id"].text()))
    });
    refuse_any(unpaired(turns.iter().map(ids)).or(late), |(fault, index, id)| match fault {
        Unpaired::Unanswered => {
            format!("messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately after: {id}.")
        }
        Unpaired::Orphan => format!("messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks: {id}."),
        Unpaired::AnsweredTwice => {
            format!("messages.{index}: each tool_use must have a single result. Found more for: {id}")
        }
    })
}

fn cache_marks(body: &Value) -> Verdict {
    let content = body["messages"].list().iter().flat_map(|message| message["content"].list());
    let content = content.flat_map(|block| block["content"].list().iter().chain([block]));
    let holders = body["tools"].list().iter().chain(body["system"].list()).chain(content).chain([body]);
    claude::cache_marks(
        &holders.map(|holder| &holder["cache_control"]).filter(|mark| !mark.is_null()).collect::<Vec<_>>(),
    )
}
