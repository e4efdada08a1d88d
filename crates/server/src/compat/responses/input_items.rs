//! What a request added to its conversation, as OpenAI lists it.

use serde::Deserialize;
use serde_json::{Value, json};
use toolgate_wire::{Document, Error, Message, Part, Reason, Source};

const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 100;

#[derive(Deserialize)]
pub(super) struct Page {
    limit: Option<usize>,
    order: Option<Order>,
    after: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    Asc,
    Desc,
}

pub(super) fn list(response_id: &str, input: &[Message], Page { limit, order, after }: Page) -> Result<Value, Error> {
    let limit = Some(limit.unwrap_or(DEFAULT_LIMIT)).filter(|limit| (1..=MAX_LIMIT).contains(limit));
    let limit =
        limit.ok_or_else(|| Error::new(Reason::InvalidQuery, format!("`limit` goes from 1 to {MAX_LIMIT}.")))?;
    let id = |position: usize| format!("item_{}_{position}", response_id.trim_start_matches("resp_"));
    let mut positions: Vec<_> = (0..input.len()).filter(|position| input[*position].part != Part::Opaque).collect();
    if order != Some(Order::Asc) {
        positions.reverse();
    }
    if let Some(after) = after {
        let unknown = || Error::new(Reason::InvalidQuery, "`after` is not the id of one of this response's items.");
        positions.drain(..=positions.iter().position(|position| id(*position) == after).ok_or_else(unknown)?);
    }
    let page = &positions[..limit.min(positions.len())];
    let items = page.iter().map(|position| {
        let mut item = item(&input[*position].part);
        (item["id"], item["status"]) = (id(*position).into(), "completed".into());
        item
    });
    let [first, last] = [page.first(), page.last()].map(|position| position.copied().map(id));
    let (data, has_more) = (items.collect::<Vec<_>>(), positions.len() > limit);
    Ok(json!({"object": "list", "data": data, "first_id": first, "last_id": last, "has_more": has_more}))
}

fn item(part: &Part) -> Value {
    let message = |role: &str, content: Vec<Value>| json!({"type": "message", "role": role, "content": content});
    let with_files = |text: String, files: &[Document]| {
        let text = (!text.is_empty()).then(|| json!({"type": "input_text", "text": text}));
        text.into_iter().chain(files.iter().map(file)).collect::<Vec<_>>()
    };
    match part {
        Part::System(text) => message("developer", with_files(text.to_string(), &[])),
        Part::User { text, documents } => message("user", with_files(text.to_string(), documents)),
        Part::Content(text) => {
            message("assistant", vec![json!({"type": "output_text", "text": text.decode(), "annotations": []})])
        }
        Part::Reasoning(text) => {
            json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": text.decode()}]})
        }
        Part::Opaque => json!({}),
        Part::Call(call) => {
            let [id, name, arguments] = [&call.id, &call.name, &call.arguments].map(|text| text.decode());
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
        }
        Part::Result(result) => {
            let output = match &result.documents[..] {
                [] => json!(result.content.decode()),
                files => json!(with_files(result.content.to_string(), files)),
            };
            json!({"type": "function_call_output", "call_id": result.id.decode(), "output": output})
        }
    }
}

/// As with OpenAI, a file's bytes are not listed.
fn file(document: &Document) -> Value {
    let url =
        if let Source::Url(url) = &document.source { Some(url).filter(|url| url.starts_with("http")) } else { None };
    match document.media_type.as_deref().is_some_and(|kind| kind.starts_with("image/")) {
        true => json!({"type": "input_image", "detail": "auto", "image_url": url}),
        false => json!({"type": "input_file", "filename": document.name, "file_url": url}),
    }
}
