//! A second import of an operation. It takes what the document changed, and keeps what the user changed.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use toolgate_model::definitions::ToolUrl;
use xxhash_rust::xxh3::xxh3_64;

use super::schema::entries;

/// The fields that come from the document. All others are the user's.
const IMPORTED: [&str; 6] = ["description", "parameters", "webUrl", "publicHeaders", "body", "styles"];
/// An import sets these only when an option gives them.
const FROM_OPTIONS: [&str; 2] = ["callbackTokenHeader", "callbackTokenScheme"];

/// Whether two labels such as `GET /orders/{id}` are one operation, whatever they call its parameters.
pub fn is_same_operation(a: &str, b: &str) -> bool {
    a.split(['{', '}']).step_by(2).eq(b.split(['{', '}']).step_by(2))
}

pub fn digests(tool: &Value) -> BTreeMap<&'static str, String> {
    let digest = |field| {
        let text = if field == "webUrl" { split_url(tool).1 } else { tool.get(field)?.to_string() };
        let is_empty = field == "publicHeaders" && entries(&tool[field]).next().is_none();
        (!is_empty).then(|| (field, format!("{:08x}", xxh3_64(text.as_bytes()) as u32)))
    };
    IMPORTED.into_iter().filter_map(digest).collect()
}

/// `stored`, brought up to date with `fresh`. With `replace`, edits to the document's fields are lost.
pub fn updated(stored: &Value, fresh: &Value, replace: bool) -> Result<Value, String> {
    let (mut tool, now, wanted) = (stored.clone(), digests(stored), digests(fresh));
    for field in IMPORTED {
        let written = stored["imported"]["digests"][field].as_str();
        let [now, wanted] = [&now, &wanted].map(|digests| digests.get(field).map(String::as_str));
        if replace || now == written || now == wanted {
            tool[field] = fresh[field].clone();
        } else if wanted != written && field != "description" {
            let name = stored["name"].as_str().unwrap_or_default();
            return Err(format!(
                "`{field}` of `{name}` was edited, and the document has changed it too. --replace takes the document's"
            ));
        }
    }
    // The host is the user's to choose, unless this import names one.
    let [chosen, kept] = [fresh, stored].map(|tool| split_url(tool).0);
    let is_new_base = fresh["imported"]["base"] != stored["imported"]["base"];
    tool["webUrl"] =
        json!([if is_new_base && !chosen.is_empty() { chosen } else { kept }, split_url(&tool).1].concat());
    if fresh["callbackTokenHeader"] != stored["callbackTokenHeader"] {
        FROM_OPTIONS.into_iter().for_each(|field| tool[field] = fresh[field].clone());
    }
    tool["imported"] = fresh["imported"].clone();
    Ok(tool)
}

/// The origin of a tool's URL, if it has one, and the rest.
fn split_url(tool: &Value) -> (String, String) {
    let url = ToolUrl::parse(tool["webUrl"].as_str().unwrap_or_default());
    url.map(|url| (url.origin.iter().map(ToString::to_string).collect(), url.path_and_query())).unwrap_or_default()
}
