//! What a page shows, from its drawing commands down to fragments of text.

mod annotations;
mod boxes;
mod device;
mod fragments;
mod glyph;
mod overprint;
mod spelling;
mod symbol_runs;
mod words;

use hayro::hayro_interpret::{InterpreterCache, TransformExt};
use hayro::hayro_syntax::page::Page;
use hayro::kurbo::Affine;

use self::device::Drawn;
pub use self::fragments::Spelled;
use super::rules::Rules;
use super::tags::Tags;
use crate::NoteKind;
use crate::note::Tally;

/// A scan may carry this many real characters: a stamp, a page number, a fax header.
const STAMP_GLYPHS: usize = 200;
/// More shapes than a page's background and rules come to.
const DRAWING_PATHS: usize = 8;

/// Coordinates are turned so that most of the text runs from left to right.
#[derive(Default)]
pub struct Content {
    pub fragments: Vec<Spelled>,
    pub rules: Rules,
    /// The direction of most of the text, in tens of degrees.
    pub angle: i8,
    pub right_to_left: bool,
    /// Comments, and the answers and links that have no place in the text.
    pub asides: Vec<String>,
    /// Why the page cannot be read as text.
    pub unread: Option<&'static str>,
}

pub fn read<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>, tags: &Tags, notes: &mut Tally) -> Content {
    let mut drawn = Drawn::on(page, cache, tags);
    let unread = why_unread(page, &drawn);
    if drawn.is_garbled() {
        (drawn.glyphs, drawn.printed_glyphs) = (Vec::new(), 0);
    }
    if unread.is_none() {
        notes.add(NoteKind::Image, drawn.images);
        notes.add(NoteKind::Diagram, usize::from(drawn.has_figure));
    }
    let to_page = drawn.turn_upright() * page.initial_transform(true).to_kurbo();
    overprint::attach_accents(&mut drawn.glyphs[..drawn.printed_glyphs]);
    let annotations = annotations::apply(page, to_page, &mut drawn, notes);
    boxes::read(&mut drawn);
    overprint::mark_struck(&mut drawn);
    drawn.glyphs.retain(|glyph| !glyph.is_erased());
    notes.add(NoteKind::UnknownCharacter, glyph::unknown(&drawn.glyphs));

    let right_to_left = spelling::leaning(drawn.glyphs.iter()) > 0;
    let rules = Rules::new(&drawn.rules);
    let mut lines = words::lines(&drawn.glyphs);
    if overprint::erase_hidden(&mut drawn.glyphs, &lines) {
        drawn.glyphs.retain(|glyph| !glyph.is_erased());
        lines = words::lines(&drawn.glyphs);
    }
    let fragments = fragments::join(&drawn, &lines, &rules, &annotations.links, right_to_left);
    Content { fragments, rules, angle: drawn.angle, right_to_left, asides: annotations.asides, unread }
}

/// From the page's own coordinates to those of text that runs at this angle.
pub fn turn(angle: i8) -> Affine {
    Affine::rotate(-(10.0 * f64::from(angle)).to_radians())
}

fn why_unread(page: &Page, drawn: &Drawn) -> Option<&'static str> {
    let (width, height) = page.render_dimensions();
    let mostly_picture = drawn.image_area > 0.4 * f64::from(width * height);
    let printed = &drawn.glyphs[..drawn.printed_glyphs];
    let bare = printed.iter().all(|glyph| glyph.is_space() || glyph.is_erased());
    if drawn.is_garbled() {
        Some("its fonts do not say which letters they show")
    } else if (bare && drawn.image_area > 0.0) || (mostly_picture && printed.len() < STAMP_GLYPHS && !drawn.has_ocr) {
        Some("it is a scan or a picture")
    } else {
        (bare && drawn.paths > DRAWING_PATHS).then_some("it is a drawing")
    }
}
