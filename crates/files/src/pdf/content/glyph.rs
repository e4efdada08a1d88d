//! A glyph: where it stands, and what it says.

use std::collections::HashSet;

use hayro::hayro_interpret::hayro_cmap::BfString;
use hayro::hayro_syntax::object::{Dict, Stream};
use hayro::hayro_syntax::page::Page;
use hayro::kurbo::{Point, Rect};
use unicode_normalization::UnicodeNormalization;

use crate::pdf::tags::TaggedCell;
use crate::symbols::SymbolFont;

const UNKNOWN: char = char::REPLACEMENT_CHARACTER;

/// Coordinates are turned with the text: `left` and `right` run along its line, and `baseline` grows downwards.
#[derive(Clone, Default)]
pub struct Glyph {
    /// Its character, or the one that best stands for all of `spelling`. A null marks a glyph that says nothing.
    pub letter: char,
    /// For a ligature or the like, its characters in reading order.
    pub spelling: Option<Box<str>>,
    pub left: f64,
    pub right: f64,
    pub baseline: f64,
    pub size: f64,
    /// The direction of writing, in tens of degrees.
    pub angle: i8,
    /// Whether a new drawing command begins here.
    pub starts_run: bool,
    pub struck: bool,
    /// An index into the page's links.
    pub link: Option<u32>,
    pub cell: Option<TaggedCell>,
}

impl Glyph {
    pub fn is_space(&self) -> bool {
        self.letter == ' '
    }

    pub fn is_erased(&self) -> bool {
        self.letter == '\0'
    }

    pub fn erase(&mut self) {
        (self.letter, self.spelling) = ('\0', None);
    }

    pub fn centre(&self) -> Point {
        Point::new(self.left.midpoint(self.right), self.baseline - 0.35 * self.size)
    }

    /// From the baseline to the height of a capital.
    pub fn bounds(&self) -> Rect {
        Rect::new(self.left, self.baseline - 0.75 * self.size, self.right, self.baseline)
    }

    pub fn write(&self, out: &mut String) {
        match &self.spelling {
            Some(spelling) => out.push_str(spelling),
            None => out.push(self.letter),
        }
    }

    pub fn spell(&mut self, text: &str) {
        let mut spelling = String::new();
        for character in text.chars() {
            match character {
                // Ligatures, and the shapes that Arabic and Hebrew letters take by their place in a word.
                '\u{FB00}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}' => spelling.extend(character.nfkc()),
                // Direction marks have done their work once the text is placed.
                '\u{200E}' | '\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FEFF}' => {}
                _ if character.is_whitespace() => spelling.push(' '),
                _ if character.is_control() => spelling.push(UNKNOWN),
                '\u{E000}'..='\u{F8FF}' => spelling.push(private(character)),
                _ => spelling.push(character),
            }
        }
        let strongest = spelling.chars().rfind(|character| character.is_alphabetic());
        self.letter = strongest.or(spelling.trim_start().chars().next()).or(spelling.chars().next()).unwrap_or('\0');
        self.spelling = (spelling.len() > self.letter.len_utf8() && !self.is_space()).then(|| spelling.into());
    }

    /// Takes what the font says of the glyph, and its code in that font.
    pub fn read(&mut self, said: Option<BfString>, code: u32, font: Option<SymbolFont>) {
        let coded = || char::from_u32(code).filter(|_| (0x20..=0xFF).contains(&code));
        let character = match (said, font) {
            (Some(BfString::Char(plain @ ' '..='~')), None) => return self.letter = plain,
            (Some(BfString::String(text)), _) => return self.spell(&text),
            // What a font says of Symbol's glyphs is right unless it is private, and some of its signs are in Latin-1.
            (Some(BfString::Char(named @ ..'\u{F000}')), Some(SymbolFont::Symbol)) => named,
            (Some(BfString::Char(character)), font) => font.map_or(character, |font| font.draws(character)),
            (None, font) => font.zip(coded()).map_or(UNKNOWN, |(font, code)| font.draws(code)),
        };
        self.spell(character.encode_utf8(&mut [0; 4]));
    }
}

/// Office's bullets and tick boxes keep their codes when another font stands in. Other private characters mean nothing.
fn private(character: char) -> char {
    match character {
        '\u{F02D}' | '\u{F06C}' | '\u{F076}' | '\u{F095}' | '\u{F0A7}' | '\u{F0B7}' | '\u{F0D8}' => '•',
        '\u{F020}' | '\u{F06F}' | '\u{F071}' | '\u{F0A8}' | '\u{F0FB}'..='\u{F0FE}' => {
            SymbolFont::Wingdings.draws(character)
        }
        _ => UNKNOWN,
    }
}

pub fn unknown(glyphs: &[Glyph]) -> usize {
    glyphs.iter().filter(|glyph| glyph.letter == UNKNOWN).count()
}

/// The codes that the page's fonts map to no text, as they do when one glyph carries the text of a whole word.
/// The library reports these as unknown.
pub fn silent_codes(page: &Page) -> HashSet<u32> {
    let fonts = &page.resources().fonts;
    let maps = fonts.keys().filter_map(|name| fonts.get::<Dict>(name)?.get::<Stream>("ToUnicode")?.decoded().ok());
    let mut codes = HashSet::new();
    for map in maps {
        let code =
            |before: &str| u32::from_str_radix(before.trim_end().strip_suffix('>')?.rsplit_once('<')?.1, 16).ok();
        codes.extend(String::from_utf8_lossy(&map).split("<>").filter_map(code));
    }
    codes
}
