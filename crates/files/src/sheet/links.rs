//! Gives cells their links.

use super::{Position, Sheet, position};
use crate::note::Tally;
use crate::{Error, NoteKind, markdown};

impl Sheet {
    /// Links the filled cells of a range, or else its first cell.
    pub(super) fn link(&mut self, first: Position, last: Position, address: &str) -> Result<(), Error> {
        let within = self.cells.range(first..=last.max(first)).map(|(position, _)| *position);
        let mut linked: Vec<_> = within.filter(|(_, column)| (first.1..=last.1).contains(column)).collect();
        linked.extend(linked.is_empty().then_some(first));
        for position in linked {
            let text = markdown::link(self.cells.get(&position).map_or("", |text| text.trim()), address);
            self.set(position, text)?;
        }
        Ok(())
    }

    /// A cell with `HYPERLINK(address, text)` saves only the text as its value.
    pub(super) fn link_by_formula(&mut self, cell: Position, formula: &str, notes: &mut Tally) -> Result<(), Error> {
        const CALL: &str = "HYPERLINK(";
        let Some(at) = formula.to_ascii_uppercase().find(CALL).filter(|_| self.cells.contains_key(&cell)) else {
            return Ok(());
        };
        // Inside another function, such as `IF`, the link may not be in force.
        match self.evaluate(&formula[at + CALL.len()..]).filter(|_| matches!(formula[..at].trim(), "" | "=" | "of:=")) {
            Some(address) => self.link(cell, cell, &address)?,
            None => notes.add(NoteKind::ComputedLink, 1),
        }
        Ok(())
    }

    /// The value of the first argument, if it only joins quoted text and cells of this sheet.
    fn evaluate(&self, mut rest: &str) -> Option<String> {
        let mut value = String::new();
        loop {
            rest = rest.trim_start();
            if let Some(quoted) = rest.strip_prefix('"') {
                let (text, after) = quoted.split_once('"')?;
                value.push_str(text);
                rest = after;
            } else {
                let (reference, after) = rest.split_at(rest.find(['&', ',', ';', ')'])?);
                // OpenDocument writes `[.A1]`.
                let shown = self.cells.get(&position(reference.replace(['$', '[', '.', ']'], "").trim())?)?;
                // A formatted number joins as its bare value, which is not kept.
                value.push_str(Some(shown).filter(|shown| is_as_stored(shown))?);
                rest = after;
            }
            match rest.trim_start().split_at_checked(1)? {
                ("&", after) => rest = after,
                ("," | ";" | ")", _) => return Some(value),
                _ => return None,
            }
        }
    }
}

fn is_as_stored(shown: &str) -> bool {
    let is_plain_number = shown.parse::<u64>().is_ok_and(|number| number.to_string() == shown);
    is_plain_number || shown.starts_with(char::is_alphabetic)
}
