//! What a model, tool or caller wrote, laid out for reading.

use askama::Template;
use serde::de::IgnoredAny;
use toolgate_wire::json::Text;

/// A page shows this much of one text, until it is asked for the whole.
const MAX_SHOWN_BYTES: usize = 32 << 10;
/// JSON that is no longer than this reads best as it was written.
const ONE_LINE_BYTES: usize = 72;
/// Deeper JSON is not indented further, so that the result grows in step with the text.
const MAX_INDENT: usize = 16;

#[derive(Template)]
#[template(path = "excerpt.html")]
pub struct Excerpt {
    text: String,
    is_json: bool,
    pub is_cut: bool,
}

impl Excerpt {
    pub fn start(text: &Text) -> Self {
        let mut excerpt = Self::whole(text);
        excerpt.is_cut = excerpt.text.len() > MAX_SHOWN_BYTES;
        excerpt.text.truncate(excerpt.text.floor_char_boundary(MAX_SHOWN_BYTES));
        excerpt
    }

    pub fn whole(text: &Text) -> Self {
        let text = text.decode();
        let is_json = is_json(&text);
        let text = if is_json && text.len() > ONE_LINE_BYTES { indent(&text) } else { text.into_owned() };
        Self { text, is_json, is_cut: false }
    }

    /// Pairs of plain text and the JSON string that follows it. The page gives each such string a direction of its own,
    /// so that Hebrew or Arabic reads in order and cannot reorder the JSON around it.
    fn pieces(&self) -> Vec<(&str, &str)> {
        let (text, mut pieces, mut shown) = (self.text.as_str(), Vec::new(), 0);
        let mut escaped = false;
        let quotes = text.bytes().enumerate().filter(|(_, byte)| {
            let is_quote = !escaped && *byte == b'"';
            escaped = !escaped && *byte == b'\\';
            self.is_json && is_quote
        });
        let mut quotes = quotes.map(|(offset, _)| offset);
        while let Some(open) = quotes.next() {
            let string = open + 1..quotes.next().unwrap_or(text.len());
            if !text[string.clone()].is_ascii() {
                pieces.push((&text[shown..string.start], &text[string.clone()]));
                shown = string.end;
            }
        }
        pieces.push((&text[shown..], ""));
        pieces
    }
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// JSON with a member on each line, or any other text as it is.
pub fn indented(text: &str) -> String {
    if is_json(text) { indent(text) } else { text.to_owned() }
}

/// Only white space changes. A parser would round long numbers and drop repeated keys, which may be the fault that the
/// reader is looking for.
fn indent(text: &str) -> String {
    let (mut out, mut depth, mut in_string, mut escaped, mut previous) = (String::new(), 0, false, false, ' ');
    for c in text.chars() {
        if in_string {
            (in_string, escaped) = (escaped || c != '"', !escaped && c == '\\');
        } else if c.is_whitespace() {
            continue;
        } else {
            let (opened, closes) = (matches!(previous, '{' | '['), matches!(c, '}' | ']'));
            depth = depth + usize::from(opened) - usize::from(closes);
            if opened != closes || previous == ',' {
                out.push('\n');
                out.push_str(&"  ".repeat(depth.min(MAX_INDENT)));
            } else if previous == ':' {
                out.push(' ');
            }
            (in_string, previous) = (c == '"', c);
        }
        out.push(c);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indenting_changes_only_white_space() {
        let json = r#"{"id":123456789012345678901234567890, "id":[ ],"s":["a\\","\", {b: "]}"#;
        let expected = "{\n  \"id\": 123456789012345678901234567890,\n  \"id\": [],\n  \"s\": [\n    \"a\\\\\",\n    \"\\\", {b: \"\n  ]\n}";
        assert_eq!(indented(json), expected);
        assert_eq!(indented("{not json,}"), "{not json,}");
    }

    #[test]
    fn only_strings_that_may_run_right_to_left_are_set_apart() {
        let excerpt = Excerpt::whole(&r#"{"a\"":"\\","b":"שלום \"x\""}"#.into());
        assert_eq!(excerpt.pieces(), [(r#"{"a\"":"\\","b":""#, r#"שלום \"x\""#), (r#""}"#, "")]);
    }
}
