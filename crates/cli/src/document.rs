//! YAML and JSON files, in and out.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;
use toolgate_wire::json::MAX_NESTING;

use crate::outline::Outline;
use crate::terminal::{self, Format};
use crate::tree::Tree;
use crate::{Fatal, text};

pub const MAX_BYTES: usize = 64 << 20;
const MAX_NODES: usize = 4_000_000;

/// Fields that say nothing when they are empty.
const OPTIONAL: [&str; 6] = ["headers", "secretQuery", "publicHeaders", "environmentOverrides", "fallbacks", "tools"];

/// A file that holds one map.
pub struct InputFile {
    /// How it is named in messages.
    pub label: String,
    pub value: Value,
    text: String,
}

impl InputFile {
    /// `-` is standard input. JSON is YAML, so one parser reads both.
    pub fn read(path: &Path) -> Result<Self, Fatal> {
        let (label, input): (String, io::Result<Box<dyn Read>>) = match path == "-" {
            true => ("standard input".to_owned(), Ok(Box::new(io::stdin()))),
            false => (path.display().to_string(), File::open(path).map(|file| Box::new(file) as _)),
        };
        let mut bytes = Vec::new();
        let read = input.and_then(|input| input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
        if read.map_err(|cause| format!("cannot read {label}: {cause}"))? > MAX_BYTES {
            return Err(format!("{label} is larger than {} MiB. Split it", MAX_BYTES >> 20).into());
        }
        Self::parse(label, &bytes)
    }

    pub fn parse(label: String, bytes: &[u8]) -> Result<Self, Fatal> {
        let text = text::decode(&label, bytes)?;
        match parse::<Tree>(text.as_bytes()).map_err(|cause| format!("{label}: {cause}"))?.0 {
            value @ Value::Object(_) => Ok(Self { label, value, text }),
            Value::Null => Err(format!("{label} is empty").into()),
            _ => Err(format!("{label} should hold a map of names to values, in YAML or JSON").into()),
        }
    }

    /// The file and the line of a path such as `tools[0].webUrl`, or of as much of it as the file has.
    pub fn place_of(&self, path: &str) -> String {
        match parse::<Outline>(self.text.as_bytes()).ok().and_then(|outline| outline.line_of(path)) {
            Some(line) => format!("{}, line {line}", self.label),
            None => self.label.clone(),
        }
    }
}

fn parse<T: DeserializeOwned>(input: &[u8]) -> Result<T, String> {
    let options = serde_saphyr::options! {
        // As in YAML 1.2, `no` and `on` are words. A postcode keeps its zeros.
        strict_booleans: true,
        allow_numeric_underscores: false,
        leading_zero_numbers_as_strings: true,
        reject_unsupported_tags: true,
        // The lines around a fault may hold a secret.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_depth: MAX_NESTING,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_reader_with_options(input, options).map_err(|error| {
        let problem = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        // YAML takes a bare `*.example.com` for an alias, and the brace of `${NAME}` for the start of a map.
        match problem.contains("reference to unknown") || problem.contains("flow mapping") {
            true => format!("{problem}. Text that starts with `*` or holds `{{` needs quotes"),
            false if problem.contains("tabs disallowed") => format!("{problem}. Indent with spaces"),
            // The position is that of the value before the tab.
            false if problem.contains("found a tab") => format!("{problem}. Indent the line after it with spaces"),
            false => problem,
        }
    })
}

pub fn yaml(value: &Value) -> Result<String, Fatal> {
    // Long lines stay whole, so that a change of one word is a change of one line.
    let options = serde_saphyr::ser_options! { compact_list_indent: false, folded_wrap_chars: usize::MAX };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}

/// Prints a definitions file.
pub fn print(mut definitions: Value, format: Format) -> Result<(), Fatal> {
    for section in ["tools", "flows"] {
        items(&mut definitions, section).for_each(tidy);
    }
    Ok(if format.json { terminal::print_json(&definitions) } else { terminal::print(&yaml(&definitions)?) }?)
}

/// Leaves the empty fields out of a tool or a flow.
pub fn tidy(definition: &mut Value) {
    let is_empty = |value: &Value| *value == Value::Array(Vec::new()) || *value == Value::Object(Default::default());
    for template in items(definition, "templates").filter_map(Value::as_object_mut) {
        template.retain(|field, value| field == "responseSchema" || !is_empty(value));
    }
    let Some(fields) = definition.as_object_mut() else { return };
    fields.retain(|field, value| !(OPTIONAL.contains(&field.as_str()) && is_empty(value)));
    fields
        .get_mut("earlierVersions")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
        .for_each(|(_, old)| tidy(old));
}

/// The items of the list in `field`, if there is one.
pub fn items<'a>(map: &'a mut Value, field: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    map.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    const PIECES: [&str; 36] = [
        "\n",
        "\r\n",
        "\r",
        " ",
        "  ",
        "\t",
        "no",
        "null",
        "~",
        "007",
        "1e3",
        "0x1f",
        "1_0",
        ".inf",
        "true",
        ": ",
        " #",
        "- ",
        "---",
        "...",
        "'",
        "\"",
        "\\",
        "[[a]]",
        "<<",
        "*",
        "&",
        "!",
        "|",
        "\x1b",
        "\u{85}",
        "\u{9b}",
        "\u{2028}",
        "\u{feff}",
        "🚲",
        "a sentence that is long enough to be folded, were it said two or three times over",
    ];

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_survives_as_a_key_and_as_a_value(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..6)) {
            let text = pieces.concat();
            let value = json!({"list": [text, {&text: text}], "last": text});
            let written = yaml(&value).unwrap();
            prop_assert_eq!(parse(written.as_bytes()), Ok(value.clone()), "{}", written);
            prop_assert!(!written.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')), "{:?}", written);
        }
    }

    #[test]
    fn json_is_read_as_json_would_be() {
        let text = "{\n\t\"z\":\"\\ud83d\\udeb2 \\/ \\u0000\",\n\t\"<<\":{\"a\":[1e3,-0.5,18446744073709551615,null,\"1\"]}\n}";
        assert_eq!(parse::<Value>(text.as_bytes()).unwrap().to_string(), text.parse::<Value>().unwrap().to_string());
    }
}
