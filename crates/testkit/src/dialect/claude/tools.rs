//! Claude's limits on tools and schemas.

use serde_json::Value;

use super::Claude;
use crate::dialect::checks::{all_tool_names, first_set, refuse_any, repeated, spelled};
use crate::dialect::schema::{is_open_object, is_recursive, nodes, optional_properties};
use crate::dialect::{Context, Verdict};
use crate::json::Json;

pub(crate) fn tools(context: &Context) -> Verdict {
    let transcript = context.transcript;
    refuse_if!(
        !all_tool_names(context).all(|name| spelled(name, "_-", 128)),
        "name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'"
    );
    refuse_if!(repeated(transcript.tool_names()).is_some(), "tools: Tool names must be unique.");

    let mut compiled = Vec::new();
    for (index, tool) in transcript.tools.iter().enumerate() {
        let (at, schema) = (format!("tools.{index}.custom"), &tool.schema);
        refuse_if!(!schema.is_object(), "{at}.input_schema: Input does not match the expected shape.");
        refuse_if!(!schema.has("type"), "{at}.input_schema.type: Field required");
        refuse_if!(schema["type"] != "object", "{at}.input_schema.type: Input should be 'object'");
        refuse_if!(
            first_set(schema, "oneOf allOf anyOf").is_some(),
            "{at}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
        );
        let checked = if context.strict { nodes(schema) } else { vec![schema] };
        refuse_if!(
            !checked.iter().flat_map(|node| node["properties"].entries()).all(|(key, _)| spelled(key, "_.-", 64)),
            "{at}.input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{{1,64}}$'"
        );
        if tool.strict == Some(true) {
            compilable(&at, schema)?;
            compiled.push(schema);
        }
    }
    let strict_tools = compiled.len();
    if let Some(schema) = &transcript.response_schema {
        compilable("output_config.format.schema", schema)?;
        compiled.push(schema);
    }

    let roomy = Claude::named(context.model()).is_some_and(|model| model.is_5_6());
    let most = if roomy { 256 } else { 20 };
    refuse_if!(
        strict_tools > most,
        "Too many strict tools ({strict_tools}). The maximum number of strict tools supported is {most}."
    );
    let all: Vec<_> = compiled.into_iter().flat_map(nodes).collect();
    let optional = all.iter().flat_map(|node| optional_properties(node)).count();
    let properties = all.iter().flat_map(|node| node["properties"].entries());
    let unions = properties.filter(|(_, property)| property.has("anyOf") || property["type"].is_array()).count();
    refuse_if!(!roomy && optional > 24, "Schemas contains too many optional parameters ({optional}) (limit: 24).");
    refuse_if!(!roomy && unions > 16, "Schemas contains too many parameters with union types ({unions}) (limit: 16).");
    Ok(())
}

fn compilable(at: &str, schema: &Value) -> Verdict {
    refuse_if!(is_recursive(schema, false), "{at}: Invalid schema: Circular reference detected in schema definitions.");
    for node in nodes(schema) {
        refuse_if!(!node.is_object(), "{at}: For 'object' type, property 'properties' is not supported");
        refuse_if!(
            is_open_object(node),
            "{at}: For 'object' type, 'additionalProperties' must be explicitly set to false"
        );
        let bound =
            first_set(node, "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf maxItems")
                .or((node["minItems"].as_u64() > Some(1)).then_some("minItems"));
        refuse_any(bound, |keyword| {
            format!("{at}: For '{}' type, property '{keyword}' is not supported", node["type"].text())
        })?;
    }
    Ok(())
}
