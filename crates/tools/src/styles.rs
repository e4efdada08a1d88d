//! Writes a value into a query, a form, a path or a header, in the style that its tool names.

use percent_encoding::{AsciiSet, utf8_percent_encode};
use toolgate_model::definitions::{COMPONENT, Serialization, Style};
use toolgate_model::{Variables, plain};
use toolgate_wire::json::Json;

/// `key=value`, with both encoded.
pub(crate) fn pair(key: &str, value: &str) -> String {
    format!("{}={}", encoded(key, Some(COMPONENT)), encoded(value, Some(COMPONENT)))
}

/// The encoded pairs for a query or a form. With no style, a list repeats its key and an object goes as JSON.
/// `null` has no pair.
pub(crate) fn pairs(key: &str, value: &Json, how: Option<Serialization>) -> Vec<String> {
    let Some(text) = plain(value) else { return Vec::new() };
    let (style, explodes) = how.map_or((Style::Form, true), |how| (how.style, how.explodes()));
    match members(value) {
        _ if style == Style::Json => vec![pair(key, value.as_str())],
        Some(members) if style == Style::DeepObject => {
            // Rails reads `key[0]` as an object, and nothing can tell the objects of `key[][name]` apart.
            let needs_index = members.iter().any(|(_, item)| item.is_object() || item.is_array());
            let nested = members.iter().enumerate().flat_map(|(index, (name, item))| {
                let step = name.clone().or(needs_index.then(|| index.to_string())).unwrap_or_default();
                pairs(&format!("{key}[{step}]"), item, how)
            });
            nested.collect()
        }
        Some(members) if explodes && (value.is_array() || how.is_some()) => {
            let keyed = members.iter().map(|(name, item)| (name.as_deref().unwrap_or(key), item));
            keyed.flat_map(|(key, item)| pairs(key, item, None)).collect()
        }
        Some(members) if !explodes && !members.is_empty() => {
            let separator = match style {
                Style::SpaceDelimited => "%20",
                Style::PipeDelimited => "%7C",
                _ => ",",
            };
            vec![pair(key, "") + &items(&members, separator, Some(COMPONENT)).join(separator)]
        }
        Some(_) if !explodes => Vec::new(),
        _ => vec![pair(key, &text)],
    }
}

/// The value as one text, for a path or a header. With no style, a list or an object goes as JSON.
pub(crate) fn text(name: &str, value: &Json, how: Option<Serialization>, escapes: Option<&'static AsciiSet>) -> String {
    let whole = || encoded(&plain(value).unwrap_or_default(), escapes);
    let Some(how) = how else { return whole() };
    let items = match members(value) {
        _ if how.style == Style::Json => return encoded(value.as_str(), escapes),
        Some(members) => items(&members, if how.explodes() { "=" } else { "," }, escapes),
        None => vec![whole()],
    };
    match (how.style, how.explodes()) {
        _ if items.concat().is_empty() => String::new(),
        (Style::Label, explodes) => format!(".{}", items.join(if explodes { "." } else { "," })),
        (Style::Matrix, true) if value.is_object() => format!(";{}", items.join(";")),
        (Style::Matrix, true) => items.iter().map(|item| format!(";{name}={item}")).collect(),
        (Style::Matrix, false) => format!(";{name}={}", items.join(",")),
        _ => items.join(","),
    }
}

/// The key under which each property of the object at `key` is sent, if the style gives them keys of their own.
pub(crate) fn property_key(key: &str, property: &str, how: Serialization) -> Option<String> {
    match how.style {
        Style::DeepObject => Some(format!("{key}[{property}]")),
        Style::Json => None,
        _ => how.explodes().then(|| property.to_owned()),
    }
}

/// The items of a list, or the properties of an object with their names.
fn members(value: &Json) -> Option<Vec<(Option<String>, Json)>> {
    if value.is_array() {
        return Some(value.parse::<Vec<Json>>().ok()?.into_iter().map(|item| (None, item)).collect());
    }
    let properties = value.is_object().then(|| value.parse::<Variables>().ok())??;
    Some(properties.into_iter().map(|(name, item)| (Some(name), item)).collect())
}

/// Each member encoded, with `joiner` between a property's name and its value.
fn items(members: &[(Option<String>, Json)], joiner: &str, escapes: Option<&'static AsciiSet>) -> Vec<String> {
    let written = members.iter().filter_map(|(name, item)| {
        let label = name.as_ref().map(|name| encoded(name, escapes) + joiner).unwrap_or_default();
        Some(label + &encoded(&plain(item)?, escapes))
    });
    written.collect()
}

fn encoded(text: &str, escapes: Option<&'static AsciiSet>) -> String {
    escapes.map_or_else(|| text.to_owned(), |escapes| utf8_percent_encode(text, escapes).to_string())
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;
    use serde_json::json;

    use super::*;

    fn values() -> [Json; 3] {
        [json!("blue"), json!(["blue", "black"]), json!({"R": 100, "G": 200})].map(|value| Json::from(&value))
    }

    /// The rows are those of the table of styles in the OpenAPI specification.
    #[test]
    fn each_style_is_written_as_openapi_shows_it() {
        let how = |style, explode| Some(Serialization { style, explode: Some(explode) });
        for (how, expected) in [
            (how(Style::Form, false), ["c=blue", "c=blue,black", "c=R,100,G,200"]),
            (how(Style::Form, true), ["c=blue", "c=blue&c=black", "R=100&G=200"]),
            (how(Style::SpaceDelimited, false), ["c=blue", "c=blue black", "c=R 100 G 200"]),
            (how(Style::PipeDelimited, false), ["c=blue", "c=blue|black", "c=R|100|G|200"]),
            (how(Style::DeepObject, true), ["c=blue", "c[]=blue&c[]=black", "c[R]=100&c[G]=200"]),
            (None, ["c=blue", "c=blue&c=black", r#"c={"R":100,"G":200}"#]),
        ] {
            let written = values().map(|value| pairs("c", &value, how).join("&"));
            assert_eq!(written.map(|query| percent_decode_str(&query).decode_utf8_lossy().into_owned()), expected);
        }
        for (how, expected) in [
            (how(Style::Simple, false), ["blue", "blue,black", "R,100,G,200"]),
            (how(Style::Simple, true), ["blue", "blue,black", "R=100,G=200"]),
            (how(Style::Label, false), [".blue", ".blue,black", ".R,100,G,200"]),
            (how(Style::Label, true), [".blue", ".blue.black", ".R=100.G=200"]),
            (how(Style::Matrix, false), [";c=blue", ";c=blue,black", ";c=R,100,G,200"]),
            (how(Style::Matrix, true), [";c=blue", ";c=blue;c=black", ";R=100;G=200"]),
        ] {
            assert_eq!(values().map(|value| text("c", &value, how, Some(COMPONENT))), expected);
        }
    }

    #[test]
    fn a_value_cannot_end_its_item_and_nested_lists_are_numbered() {
        let commas = Serialization { style: Style::Form, explode: Some(false) };
        assert_eq!(pairs("c", &Json::from(&json!(["a,b", "&d=1"])), Some(commas)), ["c=a%2Cb,%26d%3D1"]);
        let deep = Serialization { style: Style::DeepObject, explode: None };
        let lines = Json::from(&json!([{"id": 1, "note": null}, {"id": 2}]));
        assert_eq!(pairs("c", &lines, Some(deep)), ["c%5B0%5D%5Bid%5D=1", "c%5B1%5D%5Bid%5D=2"]);
    }
}
