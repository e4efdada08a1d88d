//! The rules of Converse itself.

use serde_json::Value;

use super::families;
use super::read::DOCUMENT_FORMATS;
use crate::dialect::checks::{
    Ids, Merged, Unpaired, all_tool_names, among, blank, merged, missing_forced_tool, outside, refuse_any, repeated,
    spelled, unknown_field, unpaired,
};
use crate::dialect::{Context, Verdict};
use crate::json::Json;

const FIELDS: &str = "messages system inferenceConfig toolConfig guardrailConfig additionalModelRequestFields \
    additionalModelResponseFieldPaths promptVariables requestMetadata performanceConfig serviceTier outputConfig";
const BLOCK_KINDS: &str = "text json image document video audio toolUse toolResult guardContent cachePoint \
    reasoningContent citationsContent searchResult";
const MAX_IMAGE_BYTES: usize = 3_932_160;
const MAX_DOCUMENT_BYTES: usize = 4_718_592;

pub(super) fn check(context: &Context) -> Verdict {
    let body = context.body;
    let unknown = unknown_field(body, FIELDS)
        .or(unknown_field(&body["inferenceConfig"], "maxTokens temperature topP stopSequences"))
        .or(unknown_field(&body["toolConfig"]["toolChoice"], "auto any tool"));
    refuse_any(unknown, |key| format!("Malformed input request: extraneous key [{key}] is not permitted"))?;
    refuse_if!(
        outside(&body["inferenceConfig"]["temperature"], 0.0, 1.0),
        "Value at 'inferenceConfig.temperature' failed to satisfy constraint: Member must have value less than or equal to 1"
    );
    refuse_if!(
        body["outputConfig"].has("textFormat")
            && !context.transcript.response_schema.as_ref().is_some_and(Value::is_object),
        "outputConfig.textFormat.structure.jsonSchema.schema must be a JSON Schema in a string"
    );
    refuse_if!(body["messages"].list().is_empty(), "A conversation must start with a user message.");
    tools(context)?;
    body["system"].list().iter().try_for_each(|block| self::block("system", block))?;
    for (index, message) in body["messages"].list().iter().enumerate() {
        self::message(context, &format!("messages.{index}"), message)?;
    }
    let turns = merged(&body["messages"]);
    pairing(context, &turns)?;
    let names = turns
        .iter()
        .flat_map(|turn| &turn.blocks)
        .flat_map(with_inner)
        .filter_map(|block| block["document"]["name"].as_str());
    refuse_if!(repeated(names).is_some(), "Messages can not contain duplicate document names.");
    families::check(context, &turns)
}

/// The block, and those inside it if it is a result.
pub(super) fn with_inner(block: &Value) -> impl Iterator<Item = &Value> {
    [block].into_iter().chain(block["toolResult"]["content"].list())
}

fn tools(context: &Context) -> Verdict {
    let (config, transcript) = (&context.body["toolConfig"], context.transcript);
    refuse_if!(
        config.is_null() && !(transcript.calls().is_empty() && transcript.results().is_empty()),
        "The toolConfig field must be defined when using toolUse and toolResult content blocks."
    );
    refuse_if!(
        !config.is_null() && config["tools"].list().is_empty(),
        "Value at 'toolConfig.tools' failed to satisfy constraint: Member must have length greater than or equal to 1"
    );
    refuse_any(all_tool_names(context).find(|name| !spelled(name, "_-", 64)), |name| {
        format!(
            "Value '{name}' at 'name' failed to satisfy constraint: Member must match [a-zA-Z0-9_-]+ in at most 64 characters"
        )
    })?;
    refuse_any(repeated(transcript.tool_names()), |name| {
        format!("The tool {name} is already defined at toolConfig.tools.")
    })?;
    refuse_if!(
        config["tools"].list().iter().any(|tool| tool["toolSpec"]["description"] == ""),
        "Value at 'toolSpec.description' failed to satisfy constraint: Member must have length greater than or equal to 1"
    );
    refuse_any(missing_forced_tool(context), |name| {
        format!("The tool {name} in toolChoice is not defined in toolConfig.tools.")
    })
}

fn message(context: &Context, at: &str, message: &Value) -> Verdict {
    let content = message["content"].list();
    refuse_if!(
        !among(message["role"].text(), "user assistant system"),
        "Value at '{at}.role' failed to satisfy constraint"
    );
    refuse_if!(content.is_empty(), "The content field in the Message object at {at} is empty.");
    let count = |kind: &str| content.iter().filter(|block| block.has(kind)).count();
    let says_something = content.iter().any(|block| !blank(block["text"].text()));
    let tolerated = |block: &&Value| !context.strict && says_something && block.has("text");
    content
        .iter()
        .filter(|block| !tolerated(block))
        .flat_map(with_inner)
        .try_for_each(|block| self::block(at, block))?;
    refuse_if!(count("image") > 20, "{at}: too many images; the most is 20");
    refuse_if!(count("document") > 5, "{at}: You can't include more than 5 documents in a request.");
    refuse_if!(count("document") > 0 && count("text") == 0, "A text block must be included when using documents.");
    for name in content.iter().flat_map(with_inner).filter_map(|block| block["document"]["name"].as_str()) {
        refuse_if!(
            !spelled(name, if context.strict { " -()[]" } else { " -()[]_" }, 200) || name.contains("  "),
            "The document file name can only contain alphanumeric characters, whitespace characters, hyphens, \
             parentheses, and square brackets. The name can't contain more than one consecutive whitespace character."
        );
    }
    Ok(())
}

fn block(at: &str, block: &Value) -> Verdict {
    refuse_if!(
        block.entries().count() != 1 || unknown_field(block, BLOCK_KINDS).is_some(),
        "The ContentBlock object at {at} must set exactly one of the following keys: {BLOCK_KINDS}."
    );
    refuse_if!(
        block.has("text") && blank(block["text"].text()),
        "The text field in the ContentBlock object at {at} is blank."
    );
    for object in [block.get("json"), block.get("toolUse").map(|call| &call["input"])].into_iter().flatten() {
        refuse_if!(
            !object.is_object(),
            "The format of the value at {at} is invalid. Provide a json object for the field."
        );
    }
    refuse_if!(
        block.has("toolResult") && block["toolResult"]["content"].list().is_empty(),
        "The content field at {at}.toolResult cannot be empty."
    );
    refuse_any(block["toolUse"]["toolUseId"].as_str().filter(|id| !spelled(id, "_.:-", 64)), |id| {
        format!(
            "Value '{id}' at '{at}.toolUseId' failed to satisfy constraint: Member must match [a-zA-Z0-9_.:-]+ in at most 64 characters"
        )
    })?;
    let documents = DOCUMENT_FORMATS.map(|(format, _)| format).join(" ");
    for (kind, formats, most) in
        [("image", "png jpeg gif webp", MAX_IMAGE_BYTES), ("document", &documents, MAX_DOCUMENT_BYTES)]
    {
        let Some(file) = block.get(kind) else { continue };
        refuse_if!(!among(file["format"].text(), formats), "Value at '{at}.{kind}.format' must be one of: {formats}");
        refuse_if!(
            unknown_field(&file["source"], "bytes s3Location text content").is_some(),
            "{at}.{kind}.source must be bytes or s3Location"
        );
        refuse_if!(
            file["source"]["bytes"].text().len() / 4 * 3 > most + 2,
            "{at}: the {kind} exceeds the maximum size"
        );
    }
    Ok(())
}

fn pairing(context: &Context, turns: &[Merged]) -> Verdict {
    fn ids<'a>(turn: &'a Merged) -> Ids<'a> {
        // A provider-hosted tool's call and result have a type, and share a turn.
        let of = |kind: &str| {
            let blocks = turn.blocks.iter().filter_map(|block| block.get(kind)).filter(|block| !block.has("type"));
            blocks.map(|block| block["toolUseId"].text()).collect()
        };
        Ids { index: turn.index, calls: of("toolUse"), results: of("toolResult") }
    }
    for turn in turns.iter().filter(|_| context.strict) {
        refuse_if!(
            turn.blocks.iter().skip_while(|block| !block.has("toolUse")).any(|block| block.has("text"))
                && !turn.blocks.iter().any(|block| block.has("reasoningContent")),
            "messages.{}: text blocks must precede toolUse blocks.",
            turn.index
        );
    }
    refuse_any(unpaired(turns.iter().map(ids)), |(fault, index, id)| match fault {
        Unpaired::Unanswered => {
            format!("Expected toolResult blocks at messages.{}.content for the following Ids: {id}", index + 1)
        }
        Unpaired::Orphan => format!(
            "The toolResult blocks at messages.{index}.content exceed the toolUse blocks of the previous turn: {id}"
        ),
        Unpaired::AnsweredTwice => {
            format!("The toolResult blocks at messages.{index}.content contain duplicate Ids: {id}")
        }
    })
}
