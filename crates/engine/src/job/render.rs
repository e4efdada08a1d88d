//! Fills a flow's templates.

use std::collections::{BTreeSet, HashMap};

use toolgate_model::definitions::{FlowDefinition, Segment, Template};
use toolgate_model::{Variables, plain};
use toolgate_wire::{Error, Reason};

pub(super) struct Renderer<'a> {
    flow: &'a FlowDefinition,
    values: &'a Variables,
    /// Each sibling is rendered once: templates that each include the next twice would otherwise take for ever.
    siblings: HashMap<&'a str, String>,
    missing: BTreeSet<&'a str>,
    /// How many more bytes may be written, in all.
    room: usize,
}

impl<'a> Renderer<'a> {
    pub fn new(flow: &'a FlowDefinition, values: &'a Variables, max_bytes: usize) -> Self {
        Self { flow, values, siblings: HashMap::new(), missing: BTreeSet::new(), room: max_bytes.saturating_mul(2) }
    }

    /// A supplied value is written as it is, and never searched for placeholders.
    pub fn render(&mut self, template: &'a str) -> Result<String, Error> {
        let mut rendered = String::new();
        for segment in Template(template) {
            let before = rendered.len();
            match segment {
                Segment::Literal(text) => rendered.push_str(text),
                Segment::Placeholder(name) => match self.values.get(name).and_then(plain) {
                    Some(value) => rendered.push_str(&value),
                    None => rendered.push_str(self.sibling(name)?),
                },
            }
            self.room = self.room.checked_sub(rendered.len() - before).ok_or_else(|| {
                Error::new(
                    Reason::LimitExceeded,
                    "The flow's rendered prompt is larger than `[limits] body_bytes` allows.",
                )
            })?;
        }
        Ok(rendered)
    }

    fn sibling(&mut self, name: &'a str) -> Result<&str, Error> {
        let Some(sibling) = self.flow.template(name) else {
            self.missing.insert(name);
            return Ok("");
        };
        if !self.siblings.contains_key(name) {
            let rendered = self.render(&sibling.template)?;
            self.siblings.insert(name, rendered);
        }
        Ok(&self.siblings[name])
    }

    /// Names every parameter that was missing, so that one more try is enough.
    pub fn finish(self) -> Result<(), Error> {
        if self.missing.is_empty() {
            return Ok(());
        }
        let names = self.missing.into_iter().collect::<Vec<_>>().join("`, `");
        Err(Error::new(
            Reason::ParameterMissing,
            format!("The flow needs a value for `{names}`. Send it in `parameters`."),
        ))
    }
}
