//! What a conversion left out or changed.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum NoteKind {
    Image,
    Chart,
    Diagram,
    EmbeddedObject,
    Drawing,
    Comment,
    HiddenText,
    TrackedChange,
    Equation,
    UncalculatedFormula,
    UnknownCharacter,
    UnreadPage,
    LaterFrames,
    ConditionalFormat,
    ComputedLink,
    FormControl,
    FloatingTickBox,
    UncertainLayout,
}

impl NoteKind {
    /// Whether the thing is all there, but may stand in the wrong place.
    pub fn is_about_layout(self) -> bool {
        matches!(self, Self::FloatingTickBox | Self::UncertainLayout)
    }
}

/// Displays as a warning's text, such as "2 images left out".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub kind: NoteKind,
    pub count: usize,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, fate) = match self.kind {
            NoteKind::Image => ("image", "left out"),
            NoteKind::Chart => ("chart", "left out"),
            NoteKind::Diagram => ("diagram", "left out"),
            NoteKind::EmbeddedObject => ("embedded object", "left out"),
            NoteKind::Drawing => ("drawing", "(image, chart or text box) left out"),
            NoteKind::Comment => ("comment", "left out"),
            NoteKind::HiddenText => ("hidden passage", "left out"),
            NoteKind::TrackedChange => ("tracked change", "shown as accepted"),
            NoteKind::Equation => ("equation", "written on one line, which may lose structure"),
            NoteKind::UncalculatedFormula => ("formula", "shown as written, because no result was saved"),
            NoteKind::UnknownCharacter => ("character", "with no known meaning, shown as \u{FFFD}"),
            NoteKind::UnreadPage => ("page", "could not be read as text (scanned, drawn or damaged)"),
            NoteKind::ConditionalFormat => ("conditional format", "(colours, bars or icons) left out"),
            NoteKind::ComputedLink => ("link", "shown without the address, which a formula works out"),
            NoteKind::FormControl => ("form control", "left out"),
            NoteKind::FloatingTickBox => ("drawn box", "whose label is uncertain"),
            NoteKind::UncertainLayout => {
                ("page", "of uncertain layout, where a value may not stand beside its own label")
            }
            NoteKind::LaterFrames => return f.write_str("frames or pages after the first left out"),
        };
        let plural = if noun.ends_with('x') { "es" } else { "s" };
        write!(f, "{} {noun}{} {fate}", self.count, if self.count == 1 { "" } else { plural })
    }
}

/// Counts by kind, in the order first met.
#[derive(Default)]
pub(crate) struct Tally(pub Vec<Note>);

impl Tally {
    pub fn add(&mut self, kind: NoteKind, count: usize) {
        match self.0.iter_mut().find(|note| note.kind == kind) {
            Some(note) => note.count += count,
            None if count > 0 => self.0.push(Note { kind, count }),
            None => {}
        }
    }
}
