//! A run's place in a distributed trace.
//!
//! Span ids are made from what is in the record. So the id that a tool is sent during a run is the id of the span that
//! is made once the run has ended, and nothing has to be carried between the two.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::{CallRecord, Run};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub id: u128,
    /// The caller's span.
    pub parent: Option<u64>,
    pub sampled: bool,
    pub operation: Operation,
}

/// What the run asks of its model, which its spans are named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Chat,
    Embeddings,
    CountTokens,
}

impl Trace {
    pub fn start() -> Self {
        Self { id: rand::random(), parent: None, sampled: true, operation: Operation::Chat }
    }

    /// From a W3C `traceparent`.
    pub fn parse(header: &str) -> Option<Self> {
        let mut fields = header.trim().split('-');
        let mut hex = |digits: usize| {
            let field = fields.next().filter(|field| field.len() == digits && !field.starts_with('+'))?;
            u128::from_str_radix(field, 16).ok()
        };
        let (version, id, parent, flags) = (hex(2)?, hex(32)?, hex(16)? as u64, hex(2)?);
        (version != 0xff && id != 0 && parent != 0).then_some(Self {
            id,
            parent: Some(parent),
            sampled: flags & 1 == 1,
            operation: Operation::Chat,
        })
    }

    /// The `traceparent` that goes with a call.
    pub fn header(&self, run_id: &str, call: &CallRecord) -> String {
        format!("00-{:032x}-{:016x}-{:02x}", self.id, Self::call_span(run_id, call), u8::from(self.sampled))
    }

    pub fn run_span(run: &Run) -> u64 {
        span_id(("run", &run.id))
    }

    /// The caller's span, or for a child run that of the call that started it.
    pub fn parent_of(&self, run: &Run) -> Option<u64> {
        if run.parent_run_id.is_some() { Some(span_id(("agent", &run.id))) } else { self.parent }
    }

    pub fn attempt_span(run: &Run, index: usize) -> u64 {
        span_id(("attempt", &run.id, index))
    }

    pub fn call_span(run_id: &str, call: &CallRecord) -> u64 {
        match &call.child_run_id {
            Some(child) => span_id(("agent", child)),
            None => span_id(("call", run_id, call.round, call.id.escaped())),
        }
    }
}

fn span_id(name: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish().max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_header_is_joined() {
        let header = |id: u128, parent: u64, flags: &str| Trace::parse(&format!("00-{id:032x}-{parent:016x}-{flags}"));
        assert_eq!(header(7, 9, "03"), Some(Trace { id: 7, parent: Some(9), ..Trace::start() }));
        assert_eq!(header(7, 9, "02").map(|trace| trace.sampled), Some(false));
        assert_eq!([header(0, 9, "01"), header(7, 0, "01"), header(7, 9, "1"), Trace::parse("")], [None; 4]);
    }
}
