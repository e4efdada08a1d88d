//! Passes an open model's content through the scanner, and makes parts of what it finds.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Assembler, Kind, PartId};
use crate::WarningReason;
use crate::json::Text;
use crate::reply::text::{Expected, Found, Scanner};

pub(super) struct Scanning {
    /// `None` once there is nothing more to look for.
    scanner: Option<Scanner>,
    /// A fragment that ends in half a surrogate pair, and cannot be decoded without the next.
    unpaired: Text,
    /// The parts that the decoder has written content to, though it may be held back or be in another part by now.
    written: BTreeSet<usize>,
    /// The part that the decoder opened for content, and that turned out to hold reasoning.
    thought: Option<PartId>,
}

impl Scanning {
    pub fn new(expected: Arc<Expected>) -> Box<Self> {
        let scanner = Some(Scanner::new(expected));
        Box::new(Self { scanner, unpaired: Text::EMPTY, written: BTreeSet::new(), thought: None })
    }
}

impl Assembler {
    /// Whether the decoder has written content to this part.
    pub(super) fn was_scanned(&self, part: PartId) -> bool {
        self.scanning.as_ref().is_some_and(|scanning| scanning.written.contains(&part.0))
    }

    /// Whether some of the text has not been placed yet.
    pub(in crate::reply) fn holds_text(&self) -> bool {
        let holds = |scanning: &Scanning, scanner: &Scanner| scanner.holds_text() || !scanning.unpaired.is_empty();
        self.scanning.as_ref().is_some_and(|scanning| scanning.scanner.as_ref().is_some_and(|it| holds(scanning, it)))
    }

    /// Adds a fragment to its part, or to the parts that the scanner finds in it.
    pub(super) fn scan(&mut self, part: PartId, mut fragment: Text) {
        let is_content = matches!(self.drafts[part.0].kind, Kind::Content) || self.was_scanned(part);
        let Some(scanning) = self.scanning.as_mut().filter(|_| is_content) else { return self.write(part, fragment) };
        scanning.written.insert(part.0);
        let Some(scanner) = &mut scanning.scanner else { return self.write_content(part, fragment) };
        if !scanning.unpaired.is_empty() {
            fragment = Text::join([&std::mem::take(&mut scanning.unpaired), &fragment], "");
        }
        if ends_in_high_surrogate(fragment.escaped()) {
            scanning.unpaired = fragment;
            return;
        }
        let text = fragment.decode();
        let found = scanner.push(&text);
        scanning.scanner.take_if(|scanner| scanner.is_done());
        match found.as_slice() {
            [Found::Content(unchanged)] if *unchanged == text => self.write_content(part, fragment.clone()),
            _ => found.into_iter().for_each(|found| self.place(Some(part), found)),
        }
    }

    /// Releases what the scanner holds. Unless `may_call`, calls in it stay text.
    pub(super) fn end_scan(&mut self, may_call: bool) {
        let Some(scanning) = &mut self.scanning else { return };
        let Some(mut scanner) = scanning.scanner.take() else { return };
        let mut part = scanning.written.last().map(|last| PartId(*last));
        for found in scanner.push(&scanning.unpaired.decode()).into_iter().chain(scanner.end(may_call)) {
            part = part.filter(|_| !matches!(found, Found::Call { .. }));
            self.place(part, found);
        }
    }

    /// `source` is the decoder's part, unless a call has been opened after it.
    fn place(&mut self, source: Option<PartId>, found: Found) {
        self.altered |= matches!(found, Found::Reasoning(_) | Found::InventedResult);
        match found {
            Found::Content(text) => match source {
                Some(part) => self.write_content(part, text.into()),
                None => {
                    let part = self.current_content();
                    self.write(part, text.into());
                }
            },
            Found::Reasoning(text) => {
                let (Some(scanning), Some(source)) = (&mut self.scanning, source) else { return };
                let part = *scanning.thought.get_or_insert(source);
                self.drafts[part.0].kind = Kind::Reasoning;
                self.write(part, text.into());
            }
            Found::Call { name, arguments } => {
                let part = self.open_call(None, name);
                self.write(part, arguments.stringify());
                let message = "The model wrote a tool call as text, and the gateway made a call of it.";
                self.warnings.add(WarningReason::ToolCallRecovered, message);
            }
            Found::FailedCall => {
                let message = "The model wrote a tool call as text that cannot be read, or that names no offered tool.";
                self.warnings.add(WarningReason::ToolCallUnreadable, message);
            }
            Found::InventedResult => {
                let message = "After its call the model made up the result. That, and all after it, was left out.";
                self.warnings.add(WarningReason::OutputNotShown, message);
            }
        }
    }

    fn write_content(&mut self, source: PartId, text: Text) {
        let part = match self.drafts[source.0].kind {
            Kind::Content => source,
            _ => self.last_if(|draft| matches!(draft.kind, Kind::Content)).unwrap_or_else(|| self.open_content()),
        };
        self.write(part, text);
    }
}

fn ends_in_high_surrogate(escaped: &str) -> bool {
    matches!(escaped.as_bytes(), [.., b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _])
}
