//! Lets a user's message script a fake, for clients that a test can only prompt.
//!
//! `<plan>[["read", {"path": "a"}], ["edit", {}]]</plan>` makes one call a turn, and then an answer that quotes the results.

use serde_json::Value;

use super::reply::Part;
use crate::Transcript;

/// `None` for a request that has no plan, or no tools.
pub(super) fn next_step(transcript: &Transcript) -> Option<Part> {
    let texts = transcript.texts();
    let (plan, _) = texts.iter().find_map(|text| text.split_once("<plan>")?.1.split_once("</plan>"))?;
    let steps: Vec<(String, Value)> = serde_json::from_str(plan).ok().filter(|_| !transcript.tools.is_empty())?;
    let Some((name, arguments)) = steps.get(transcript.calls().len()) else {
        let results: Vec<_> = transcript.results().iter().map(|result| result.content.as_str()).collect();
        return Some(Part::Text(format!("The tools said: {}", results.join(" | "))));
    };
    // A tool in a namespace may have the namespace before its name.
    let tools = transcript.tools.iter().filter(|tool| tool.name.ends_with(name));
    Some(match tools.min_by_key(|tool| tool.name.len()) {
        Some(tool) => Part::Call { id: Some(String::new()), name: tool.name.clone(), arguments: arguments.to_string() },
        None => Part::Text(format!("There is no {name} among {:?}.", transcript.tool_names())),
    })
}
