//! Ends a turn's text at a stop sequence that the model could not be given.

use std::mem;

use super::PartId;
use crate::json::Text;

#[derive(Default)]
pub(super) struct Stops {
    /// The text part that was written last.
    part: Option<PartId>,
    /// The end of that text, for as long as it may be the start of a sequence.
    held: String,
    pub matched: bool,
}

impl Stops {
    /// Takes more of a text, and returns what is now known to come before any stop.
    pub fn pass(&mut self, sequences: &[String], part: PartId, fragment: &Text) -> Text {
        self.part = Some(part);
        let mut text = mem::take(&mut self.held) + &fragment.decode();
        // A model would have stopped at the sequence that it finished first.
        let found = sequences.iter().filter_map(|stop| text.find(stop.as_str()).map(|at| (at + stop.len(), at))).min();
        if let Some((_, at)) = found {
            self.matched = true;
            text.truncate(at);
            return text.into();
        }
        let longest = sequences.iter().map(String::len).max().unwrap_or(0);
        let starts_a_stop = |rest: &str| sequences.iter().any(|stop| stop.starts_with(rest));
        let mut ends = text.len().saturating_sub(longest)..text.len();
        let undecided = ends.find(|at| text.get(*at..).is_some_and(starts_a_stop));
        self.held = text.split_off(undecided.unwrap_or(text.len()));
        text.into()
    }

    /// The text has ended, so what was held back is no stop.
    pub fn release(&mut self) -> Option<(PartId, Text)> {
        self.part.filter(|_| !self.held.is_empty()).map(|part| (part, mem::take(&mut self.held).into()))
    }

    /// Whether some of this part's text was held back or cut off.
    pub fn holds(&self, part: PartId) -> bool {
        self.part == Some(part) && (self.matched || !self.held.is_empty())
    }

    /// Whether the model would never have begun this part.
    pub fn is_past(&self, part: PartId) -> bool {
        self.matched && self.part.is_some_and(|last| part > last)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::FinishReason;
    use crate::dialect::trial::{Trial, outline};

    #[test]
    fn a_stop_that_the_model_lacks_ends_the_text_wherever_the_stream_is_cut() {
        let trial = Trial::new("xai/grok-4.7").with_settings(json!({"stop": ["ÉND", "\n\n"]}));
        assert!(trial.request()["stop"].is_null());
        let call = json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "find", "arguments": "{}"}}]});
        for (written, kept, finish) in [
            ("ÉN one ÉÉND two", &["ÉN one É"][..], FinishReason::StopSequence),
            ("one\nÉN", &["one\nÉN", "find{}"], FinishReason::ToolUse),
        ] {
            let letters: Vec<_> = written.chars().collect();
            for size in 1..=letters.len() {
                let deltas = letters.chunks(size).map(|chunk| json!({"content": String::from_iter(chunk)}));
                let chunks = deltas.chain([call.clone()]).map(|delta| json!({"choices": [{"delta": delta}]}));
                let turn = trial.stream(chunks.chain([json!("[DONE]")])).unwrap();
                assert_eq!((outline(&turn), turn.finish), (kept.iter().map(|it| it.to_string()).collect(), finish));
            }
        }
    }
}
