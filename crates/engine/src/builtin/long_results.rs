//! A result that is too long reaches the model as its start, and `read_result` gives the rest.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolgate_model::definitions::{Selector, ToolDefinition};
use toolgate_wire::catalog::Model;
use toolgate_wire::json::{Json, Text};

pub(crate) const NAME: &str = "read_result";
/// How a shortened result ends. A conversation that holds one is offered `read_result`.
const NOTE_END: &str = "to search it.]";
/// By default the model gets at most this much at once, however large its context is.
const MAX_PAGE_BYTES: usize = 64 << 10;
/// How much is shown on each side of a match.
const EXCERPT_BYTES: usize = 300;
const MAX_QUERY_WORDS: usize = 16;

pub(crate) static TOOL: LazyLock<ToolDefinition> = LazyLock::new(|| {
    let properties = json!({
        "callId": {"type": "string", "description": "As given in the note at the end of the shortened result."},
        "offset": {"type": "integer", "minimum": 0, "description": "The byte to read or search from."},
        "query": {
            "type": "string",
            "maxLength": 1000,
            "description": "Text to find, or for JSON a JSONPath such as $.items[?@.id == 7].",
        },
    });
    ToolDefinition {
        name: NAME.into(),
        description: Some("Reads or searches a tool's result that was too long to be shown whole.".into()),
        parameters: Some(Json::from(&json!({"type": "object", "properties": properties, "required": ["callId"]}))),
        ..ToolDefinition::default()
    }
});

/// All of a result of which the model got the start. It is part of the run's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LongResult {
    pub call_id: Text,
    content: Text,
    page_bytes: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reading {
    pub call_id: Text,
    /// JSON Schema lets an integer be written as `5.0`.
    offset: Option<f64>,
    query: Option<String>,
}

/// How much of a result of this size the model gets at once, if it is too long for the tool or the model.
pub(crate) fn page_bytes(size: usize, tool: &ToolDefinition, model: Option<&Model>) -> Option<usize> {
    // At four bytes to a token, a quarter of the context has as many bytes as the context has tokens.
    let quarter = model.and_then(|model| model.limits.context_tokens).map(|tokens| tokens as usize);
    let limit = tool.max_result_bytes.or(quarter).filter(|limit| size > *limit)?;
    // A page is smaller than the limit, so that the context has room for several.
    Some(tool.max_result_bytes.unwrap_or((limit / 2).min(MAX_PAGE_BYTES)))
}

pub(crate) fn is_shortened(content: &Text) -> bool {
    content.escaped().ends_with(NOTE_END)
}

impl LongResult {
    /// Cuts `content` down to its first page, and keeps the whole.
    pub fn shorten(content: &mut String, call_id: Text, page_bytes: usize) -> Self {
        let long = Self { call_id, content: content.as_str().into(), page_bytes };
        *content = long.page(content, 0, "");
        long
    }

    /// The error says what is wrong with the arguments.
    pub fn read(&self, Reading { offset, query, .. }: &Reading) -> Result<String, String> {
        let (content, offset) = (self.content.decode(), offset.unwrap_or_default() as usize);
        let query = query.as_deref().unwrap_or_default().trim();
        // `$25` is text to find.
        let is_path = query == "$" || query.starts_with("$.") || query.starts_with("$[");
        // These can multiply the work without bound, and a model's query may come from what it has read.
        if is_path
            && (query.contains("..")
                || query.contains(',')
                || query[1..].contains('$')
                || query.matches('?').count() > 1)
        {
            return Err("`query`: a JSONPath here may have one filter, and no `..`, `,` or second `$`".into());
        }
        let selected = is_path.then(|| Selector::parse(query)?.apply(&content).map_err(|why| why.to_string()));
        let selected = selected.transpose().map_err(|problem: String| format!("`query`: {problem}"))?;
        let text = selected.as_deref().unwrap_or(&content);
        if offset >= text.len() {
            return Err(format!("`offset` must be below {}", text.len()));
        }
        let offset = text.floor_char_boundary(offset);
        Ok(match query {
            "" => self.page(text, offset, ""),
            _ if is_path => self.page(text, offset, ", the same query"),
            _ => self.excerpts(text, offset, query),
        })
    }

    fn page(&self, text: &str, start: usize, repeated: &str) -> String {
        let end = text.floor_char_boundary(start + self.page_bytes).max(text.ceil_char_boundary(start + 1));
        if end == text.len() {
            return text[start..].to_owned();
        }
        format!(
            "{}\n\n[This is only bytes {start} to {end} of {}. Call {NAME} with callId \"{}\"{repeated} and offset {end} \
             to read on, or with a query {NOTE_END}",
            &text[start..end],
            text.len(),
            self.call_id,
        )
    }

    /// What surrounds each match of the query, or else of the rarest of its words that the text has.
    fn excerpts(&self, text: &str, start: usize, query: &str) -> String {
        let counted = |words| {
            let pattern: Regex = RegexBuilder::new(&regex::escape(words)).case_insensitive(true).build().ok()?;
            let count = pattern.find_iter(&text[start..]).count();
            (count > 0).then_some((count, words, pattern))
        };
        let words = query.split_whitespace().take(MAX_QUERY_WORDS);
        let Some((count, words, pattern)) = counted(query).or_else(|| words.filter_map(counted).min_by_key(|it| it.0))
        else {
            return format!("Nothing matches {query:?} in bytes {start} to {}.", text.len());
        };
        let (mut shown, mut end) = (format!("Matches of {words:?}: {count}."), start);
        let around = EXCERPT_BYTES.min(self.page_bytes / 2);
        while let Some(found) = pattern.find_at(text, end) {
            if end > start && shown.len() + 2 * around > self.page_bytes {
                _ = write!(shown, "\n\n[There are more. Search again from offset {}.]", found.start());
                break;
            }
            let from = text.floor_char_boundary(found.start().saturating_sub(around));
            end = text.ceil_char_boundary(found.end() + around);
            _ = write!(shown, "\n\n[From offset {from}]\n{}", &text[from..end]);
        }
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: &str, page_bytes: usize, offset: usize, query: &str) -> Result<String, String> {
        let long = LongResult { call_id: "c".into(), content: content.into(), page_bytes };
        long.read(&Reading { call_id: "c".into(), offset: Some(offset as f64), query: Some(query.into()) })
    }

    #[test]
    fn the_pages_add_up_to_the_result_at_any_size() {
        let content = "a🚲é\"\n".repeat(5);
        for page_bytes in 1..12 {
            let mut joined = String::new();
            while joined.len() < content.len() {
                let page = read(&content, page_bytes, joined.len(), "").unwrap();
                joined += page.split("\n\n[This is only").next().unwrap();
                assert!(joined == content || page.contains(&format!("offset {} ", joined.len())), "{page}");
            }
            assert_eq!(joined, content);
        }
        assert!(read(&content, 5, content.len(), "").is_err());
    }

    #[test]
    fn a_query_finds_text_or_a_path() {
        let rows = (0..500).map(|id| json!({"id": id, "city": if id == 400 { "Évora" } else { "Lagos" }}));
        let content = json!({"rows": Vec::from_iter(rows)}).to_string();
        assert!(read(&content, 2000, 0, "the city évora").unwrap().contains(r#"{"id":400,"city":"Évora"}"#));
        assert_eq!(read(&content, 2000, 0, "$.rows[?@.city == 'Évora'].id").unwrap(), "[400]");
        assert!(read(&content, 2000, 0, "$..*..*").is_err());
        assert!(read(&content, 2000, 0, "$25").unwrap().starts_with("Nothing matches"));
        let many = read(&content, 2000, 0, "lagos").unwrap();
        assert!(
            many.starts_with(r#"Matches of "lagos": 499."#) && many.contains("There are more") && many.len() < 2200
        );
    }
}
