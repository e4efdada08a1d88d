//! A tool's `select`: the part of a JSON result that is kept.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::Value;
use serde_json_path::{JsonPath, NormalizedPath, PathElement};
use toolgate_wire::json::{self, Json};

pub struct Selector {
    path: JsonPath,
    /// For a path that can match many values, its start, which names just one: `$.items` in `$.items[*].id`.
    container: Option<JsonPath>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SelectError {
    #[error("the result is not JSON")]
    NotJson,
    #[error("the result has nothing at that path")]
    Absent,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let parse = |text| {
            JsonPath::parse(text).map_err(|cause| format!("it is not a JSONPath such as `$.items[*].id`: {cause}"))
        };
        let path = parse(text)?;
        Ok(Self { path, container: first_plural_segment(text).map(|at| parse(text[..at].trim_end())).transpose()? })
    }

    /// The one value that the path names, or the list of all that it matches. Each is copied as it was written.
    pub fn apply(&self, result: &str) -> Result<String, SelectError> {
        let written: Json = json::parse(&result.into()).map_err(|_| SelectError::NotJson)?;
        let value: Value = written.parse().map_err(|_| SelectError::NotJson)?;
        // An empty list would look like an answer, when the cause is a misspelt path or a changed API.
        if self.container.as_ref().unwrap_or(&self.path).query(&value).is_empty() {
            return Err(SelectError::Absent);
        }
        let (root, matches) = (Written::new(written), self.path.query_located(&value));
        let kept: Vec<_> = matches.locations().filter_map(|location| root.at(location)).collect();
        Ok(if self.container.is_some() { format!("[{}]", kept.join(",")) } else { kept.concat() })
    }
}

/// Where the first segment starts that has a wildcard, a filter, a slice, a union or a descent.
fn first_plural_segment(path: &str) -> Option<usize> {
    let (mut segment, mut quote, mut chars) = (0, None, path.char_indices());
    while let Some((at, c)) = chars.next() {
        match (quote, c) {
            (Some(_), '\\') => _ = chars.next(),
            (Some(open), _) => quote = Some(open).filter(|open| *open != c),
            (None, '\'' | '"') => quote = Some(c),
            (None, '.') if path[at..].starts_with("..") => return Some(at),
            (None, '.' | '[') => segment = at,
            (None, '*' | '?' | ':' | ',') => return Some(segment),
            _ => {}
        }
    }
    None
}

/// JSON text that is taken apart only where it is entered. A parsed tree would round long numbers.
struct Written {
    json: Json,
    fields: OnceCell<HashMap<String, Self>>,
    items: OnceCell<Vec<Self>>,
}

impl Written {
    fn new(json: Json) -> Self {
        Self { json, fields: OnceCell::new(), items: OnceCell::new() }
    }

    fn at(&self, location: &NormalizedPath<'_>) -> Option<&str> {
        let found = location.iter().try_fold(self, |node, step| match step {
            PathElement::Name(name) => node.fields().get(*name),
            PathElement::Index(index) => node.items().get(*index),
        });
        found.map(|node| node.json.as_str())
    }

    fn fields(&self) -> &HashMap<String, Self> {
        self.fields.get_or_init(|| {
            let fields: HashMap<String, Json> = self.json.parse().unwrap_or_default();
            fields.into_iter().map(|(name, json)| (name, Self::new(json))).collect()
        })
    }

    fn items(&self) -> &[Self] {
        self.items
            .get_or_init(|| self.json.parse::<Vec<Json>>().unwrap_or_default().into_iter().map(Self::new).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shape_follows_the_path_and_numbers_keep_their_digits() {
        let result = r#"{"items": [{"id": 123456789012345678901234, "price": 1.10}], "a*b": "x", "none": []}"#;
        for (path, expected) in [
            ("$.items[0].price", Ok("1.10")),
            ("$.items[*].id", Ok("[123456789012345678901234]")),
            ("$.items[?@.price > 5]", Ok("[]")),
            ("$..price", Ok("[1.10]")),
            ("$['a*b']", Ok(r#""x""#)),
            ("$.none.*", Ok("[]")),
            ("$.itemz[*].id", Err(SelectError::Absent)),
            ("$.total", Err(SelectError::Absent)),
        ] {
            assert_eq!(Selector::parse(path).unwrap().apply(result), expected.map(str::to_owned), "{path}");
        }
        assert_eq!(Selector::parse("$").unwrap().apply("<html>"), Err(SelectError::NotJson));
        assert!(Selector::parse("items").is_err());
    }
}
