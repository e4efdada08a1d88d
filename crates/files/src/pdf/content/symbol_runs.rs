//! Which runs of text are set in a symbol font.
//!
//! The library names only an embedded TrueType font. For others, such as a Wingdings that the reader is expected to
//! have, the page's commands are read a second time, and each run is recognised by its codes.

use std::collections::{HashMap, VecDeque};

use hayro::hayro_interpret::font::{Glyph, GlyphRun};
use hayro::hayro_syntax::content::ops::TypedInstruction;
use hayro::hayro_syntax::object::{self, Dict, Name};
use hayro::hayro_syntax::page::Page;

use crate::symbols::SymbolFont;

/// How many runs in a row the library may pass over, as it does those of a hidden layer.
const MAX_SKIPPED: usize = 32;

/// The codes and font of each run to come that has one byte a glyph. Empty on a page with no symbol font.
#[derive(Default)]
pub struct SymbolRuns(VecDeque<(Vec<u8>, Option<SymbolFont>)>);

impl SymbolRuns {
    pub fn of(page: &Page) -> Self {
        let resources = &page.resources().fonts;
        // For each font of one byte a glyph, the symbols that it draws. The library knows those of Symbol itself.
        let simple = |name: Name| {
            let font = resources.get::<Dict>(&*name).filter(|font| !font.contains_key("DescendantFonts"))?;
            let symbols =
                font.get::<Name>("BaseFont").and_then(|base| SymbolFont::named(&String::from_utf8_lossy(&base)));
            Some((name.to_vec(), symbols.filter(|symbols| *symbols != SymbolFont::Symbol)))
        };
        let fonts: HashMap<_, _> = resources.keys().filter_map(simple).collect();
        let mut runs = Self::default();
        if fonts.values().all(Option::is_none) {
            return runs;
        }
        let (mut font, mut saved) = (None, Vec::new());
        let mut commands = page.typed_operations();
        while let Some(command) = commands.next() {
            let mut codes = Vec::new();
            match command {
                TypedInstruction::SaveState(_) => saved.push(font),
                TypedInstruction::RestoreState(_) => font = saved.pop().unwrap_or(font),
                TypedInstruction::TextFont(set) => font = fonts.get(&**set.0).copied(),
                TypedInstruction::ShowText(text) => codes.extend(text.0.as_bytes()),
                TypedInstruction::NextLineAndShowText(text) => codes.extend(text.0.as_bytes()),
                TypedInstruction::ShowTextWithParameters(text) => codes.extend(text.2.as_bytes()),
                TypedInstruction::ShowTexts(texts) => {
                    texts.0.filter_iter::<object::String>().for_each(|text| codes.extend(text.as_bytes()));
                }
                _ => {}
            }
            runs.0.extend(font.filter(|_| !codes.is_empty()).map(|symbols| (codes, symbols)));
        }
        runs
    }

    /// Takes each run in the order of drawing.
    pub fn font(&mut self, run: &GlyphRun) -> Option<SymbolFont> {
        let is_same =
            |codes: &[u8]| run.glyphs().iter().map(|glyph| glyph.char_code()).eq(codes.iter().copied().map(u32::from));
        let listed = self.0.iter().take(MAX_SKIPPED).position(|(codes, _)| is_same(codes));
        let listed = listed.and_then(|at| self.0.drain(..=at).next_back()?.1);
        let Glyph::Outline(first) = &**run.glyphs().first()? else { return None };
        first
            .font_data()
            .and_then(|font| font.postscript_name)
            .map_or(listed, |name| SymbolFont::named(&name).or(listed))
    }
}
