//! Turns a server's result into what the model is given: all its text in order, and its files as documents.

use rmcp::model::{ContentBlock, EmbeddedResource, ResourceContents, ServerResult};
use serde::Deserialize;
use serde_json::Value;
use toolgate_model::Limits;
use toolgate_wire::json::Json;
use toolgate_wire::{Document, Failure, FailureReason, Processing, Source};

use super::Fault;
use crate::CallOutcome;
use crate::external::{MAX_QUOTED_BYTES, too_large};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    content: Option<Vec<Json>>,
    structured_content: Option<Json>,
    is_error: Option<bool>,
}

/// `written` is `answer` as the server wrote it, with every digit of its numbers and any block that rmcp does not know.
pub(super) fn outcome(answer: ServerResult, written: Option<Json>, limits: &Limits) -> Result<CallOutcome, Fault> {
    if matches!(answer, ServerResult::InputRequiredResult(_) | ServerResult::CreateTaskResult(_)) {
        let message = "The tool did not finish: its server wants a dialogue, which the gateway cannot hold.";
        return Ok(CallOutcome::failed(502, FailureReason::InputRequired, message));
    }
    let result = written.map(|written| written.parse::<Written>()).transpose()?;
    let result = result.filter(|result| result.content.is_some() || result.structured_content.is_some());
    let result = result.ok_or_else(|| Fault::Unreadable("its result has no `content`".into()))?;

    let (mut texts, mut files) = (Vec::new(), Vec::new());
    for block in result.content.unwrap_or_default() {
        match block.parse() {
            Ok(ContentBlock::Text(text)) => texts.push(text.text),
            Ok(ContentBlock::Image(image)) => files.push((None, Some(image.mime_type), image.data)),
            Ok(ContentBlock::Audio(audio)) => files.push((None, Some(audio.mime_type), audio.data)),
            Ok(ContentBlock::Resource(EmbeddedResource {
                resource: ResourceContents::TextResourceContents { uri, text, .. },
                ..
            })) => texts.push(format!("[{uri}]\n{text}")),
            Ok(ContentBlock::Resource(EmbeddedResource {
                resource: ResourceContents::BlobResourceContents { uri, mime_type, blob, .. },
                ..
            })) => files.push((Some(uri), mime_type, blob)),
            // A link is never fetched. Like a block of a later revision, it reads well enough as it stands.
            _ => texts.push(block.as_str().to_owned()),
        }
    }
    let structured = result.structured_content.filter(|structured| !is_repeated(structured, &texts));
    texts.extend(structured.map(|structured| structured.as_str().to_owned()));

    let content = texts.join("\n");
    if content.len() > limits.tool_response_bytes {
        return Ok(too_large(limits.tool_response_bytes));
    }
    if files.iter().any(|(.., data)| data.trim_end_matches('=').len() * 3 / 4 > limits.file_bytes) {
        return Ok(too_large(limits.file_bytes));
    }
    let documents = files.into_iter().map(|(name, media_type, data)| Document {
        name,
        media_type,
        source: Source::Base64(data.into()),
        processing: Processing::Auto,
    });
    let failure = (result.is_error == Some(true)).then(|| {
        let is_brief = (1..=MAX_QUOTED_BYTES).contains(&content.trim().len());
        Failure::new(502, FailureReason::ToolError, if is_brief { &content } else { "The tool reported an error." })
    });
    Ok(CallOutcome { content, documents: documents.collect(), failure, ..CallOutcome::default() })
}

/// Servers are told to repeat structured content as text. SDKs wrap a value that is no object as `{"result": …}`.
fn is_repeated(structured: &Json, texts: &[String]) -> bool {
    let Ok(whole) = structured.parse::<Value>() else { return false };
    let wrapped = whole.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("result"));
    texts.iter().any(|text| {
        let said = serde_json::from_str::<Value>(text).ok();
        [Some(&whole), wrapped].into_iter().flatten().any(|value| value == text || Some(value) == said.as_ref())
    })
}
