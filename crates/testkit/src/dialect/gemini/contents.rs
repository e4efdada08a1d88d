//! The rules on a Gemini request's history.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::read::version;
use super::rules::unknown_name;
use crate::dialect::checks::{among, first_set, refuse_any};
use crate::dialect::{Context, Verdict};
use crate::json::Json;

const PLACEHOLDER: &str = "skip_thought_signature_validator";
const STUDIO_PLACEHOLDER: &str = "context_engineering_is_the_way_to_go";
const ENDS_ON_MODEL: &str = "Requests ending with a model turn are not supported.";
const PART_KINDS: &str =
    "text functionCall functionResponse inlineData fileData executableCode codeExecutionResult toolCall toolResponse";
const RESULT_MEDIA_TYPES: &str = "image/png image/jpeg image/webp application/pdf text/plain";

pub(super) fn check(context: &Context, body: &Value) -> Verdict {
    let contents = body["contents"].list();
    refuse_if!(contents.is_empty(), "* GenerateContentRequest.contents: contents is not specified");
    for (index, content) in contents.iter().enumerate() {
        let at = format!("contents[{index}]");
        unknown_name(&at, content, "role parts")?;
        refuse_if!(
            content.has("role") && !among(content["role"].text(), "user model"),
            "Please use a valid role: user, model."
        );
        refuse_if!(content["parts"].list().is_empty(), "{at}.parts: contents.parts must not be empty.");
        content["parts"].list().iter().try_for_each(|part| self::part(context, &format!("{at}.parts"), part))?;
    }
    for index in 0..=contents.len() {
        let content = |index: Option<usize>| index.and_then(|index| contents.get(index)).unwrap_or(&Value::Null);
        pairing(context, content(index.checked_sub(1)), content(Some(index)))?;
    }
    let refuses_prefill = version(context) >= 3.6 || context.model().starts_with("gemini-3.5-flash-lite");
    refuse_if!(refuses_prefill && contents.last().is_some_and(|last| last["role"] == "model"), "{ENDS_ON_MODEL}");
    signatures(context, contents)?;

    let office = context.transcript.files().into_iter().find(|file| file.media_type.contains("officedocument"));
    let reads_office = !context.host.is_vertex() || (version(context) >= 4.0 && !context.model().contains("argon"));
    refuse_any(office.filter(|_| !reads_office), |file| format!("Unsupported MIME type: {}", file.media_type))
}

fn parts<'a>(content: &'a Value, kind: &str) -> Vec<&'a Value> {
    content["parts"].list().iter().filter(|part| part.has(kind)).collect()
}

fn part(context: &Context, at: &str, part: &Value) -> Verdict {
    unknown_name(
        at,
        part,
        &format!("{PART_KINDS} thought thoughtSignature videoMetadata mediaResolution partMetadata"),
    )?;
    let empty = first_set(part, PART_KINDS).is_none() || (part["text"] == "" && context.strict);
    refuse_if!(
        empty && !part.has("thoughtSignature"),
        "{at}: Unable to submit request because it must have a text parameter."
    );
    let (call, result) = (&part["functionCall"], &part["functionResponse"]);
    let takes_ids = version(context) >= 3.0 || !context.host.is_vertex() || !context.strict;
    let id = if takes_ids { "id" } else { "" };
    unknown_name(&format!("{at}.function_call"), call, &format!("name args {id}"))?;
    unknown_name(&format!("{at}.function_response"), result, &format!("name response parts {id}"))?;
    refuse_if!(call.has("args") && !call["args"].is_object(), "Invalid value at '{at}.function_call.args' (Struct)");
    if result.is_null() {
        return Ok(());
    }
    refuse_if!(result["name"].text().is_empty(), "{at}.function_response.name: Name cannot be empty.");
    refuse_if!(!result["response"].is_object(), "Invalid value at '{at}.function_response.response' (Struct)");
    let files: Vec<_> =
        result["parts"].list().iter().map(|part| part.get("inlineData").unwrap_or(&part["fileData"])).collect();
    refuse_if!(
        !files.is_empty() && version(context) < 3.0,
        "Multimodal function responses are not supported for this model."
    );
    refuse_any(files.iter().find(|file| !among(file["mimeType"].text(), RESULT_MEDIA_TYPES)), |file| {
        format!("Unsupported MIME type in function_response.parts: {}", file["mimeType"])
    })?;
    refuse_any(
        references(&result["response"]).into_iter().find(|name| files.iter().all(|file| file["displayName"] != **name)),
        |name| {
            format!(
                "The referenced name {name} in function_response.response does not match a display_name in its parts."
            )
        },
    )
}

fn references(value: &Value) -> Vec<&Value> {
    let inner = value.entries().map(|(_, inner)| inner).chain(value.list());
    value.get("$ref").into_iter().chain(inner.flat_map(references)).collect()
}

/// Either side is null at the ends of the history.
fn pairing(context: &Context, before: &Value, content: &Value) -> Verdict {
    let (calls, results) = (parts(before, "functionCall"), parts(content, "functionResponse"));
    refuse_if!(
        !parts(content, "functionCall").is_empty()
            && (before.is_null() || (before["role"] == "model" && context.strict)),
        "Please ensure that function call turn comes immediately after a user turn or after a function response turn."
    );
    refuse_if!(
        !results.is_empty() && (calls.is_empty() || content["role"] == "model"),
        "Please ensure that function response turn comes immediately after a function call turn."
    );
    refuse_if!(
        calls.len() != results.len(),
        "Please ensure that the number of function response parts is equal to the number of function call parts of \
         the function call turn."
    );
    if !context.strict {
        return Ok(());
    }
    for (call, result) in
        calls.iter().zip(results).map(|(call, result)| (&call["functionCall"], &result["functionResponse"]))
    {
        refuse_if!(
            call["name"] != result["name"] || (version(context) >= 3.5 && call["id"] != result["id"]),
            "The function response {} does not match the id and name of the function call in its position.",
            result["name"]
        );
    }
    let mut after_results = content["parts"].list().iter().skip_while(|part| !part.has("functionResponse"));
    refuse_if!(after_results.any(|part| part.has("text")), "{ENDS_ON_MODEL}");
    Ok(())
}

fn signatures(context: &Context, contents: &[Value]) -> Verdict {
    let mut placeholders = vec![PLACEHOLDER.to_owned(), BASE64_STANDARD.encode(PLACEHOLDER)];
    if !context.host.is_vertex() {
        placeholders.extend([STUDIO_PLACEHOLDER.to_owned(), BASE64_STANDARD.encode(STUDIO_PLACEHOLDER)]);
    }
    refuse_if!(context.strict && context.has_foreign_signature(&placeholders), "Corrupted thought signature.");
    let is_step = |content: &&Value| content["role"] == "model" || !parts(content, "functionResponse").is_empty();
    let mut first_calls =
        contents.iter().rev().take_while(is_step).filter_map(|step| parts(step, "functionCall").first().copied());
    refuse_if!(
        version(context) >= 3.0 && first_calls.any(|part| !part.has("thoughtSignature")),
        "Function call is missing a thought_signature in functionCall parts."
    );
    Ok(())
}
