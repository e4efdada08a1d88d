//! Writes a fragment's glyphs in reading order, with their links and marks.

use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};

use super::glyph::Glyph;
use crate::markdown;

const BRACKETS: [(char, char); 4] = [('(', ')'), ('[', ']'), ('{', '}'), ('«', '»')];

#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Glyph(&'a Glyph),
    Space,
    /// A bracket that was drawn as its mirror image.
    Mirrored(&'a Glyph, char),
}

impl<'a> Piece<'a> {
    fn glyph(&self) -> Option<&'a Glyph> {
        match self {
            Self::Glyph(glyph) | Self::Mirrored(glyph, _) => Some(glyph),
            Self::Space => None,
        }
    }

    fn letter(&self) -> char {
        self.glyph().map_or(' ', |glyph| glyph.letter)
    }
}

pub fn is_right_to_left(letter: char) -> bool {
    letter >= '\u{590}' && matches!(bidi_class(letter), BidiClass::R | BidiClass::AL)
}

/// How many more letters run from right to left than the other way, or 0 if none do.
pub fn leaning<'a>(glyphs: impl Iterator<Item = &'a Glyph> + Clone) -> isize {
    match glyphs.clone().filter(|glyph| is_right_to_left(glyph.letter)).count() as isize {
        0 => 0,
        count => 2 * count - glyphs.filter(|glyph| glyph.letter.is_alphabetic()).count() as isize,
    }
}

pub fn is_figure(pieces: &[Piece]) -> bool {
    let (mut letters, mut has_digit) = (0, false);
    for glyph in pieces.iter().filter_map(Piece::glyph) {
        let mut count = |letter: char| {
            // One Chinese or Japanese character says as much as several letters.
            letters += if !letter.is_alphabetic() {
                0
            } else if letter >= '\u{2E80}' {
                2
            } else {
                1
            };
            has_digit |= letter.is_numeric();
        };
        match &glyph.spelling {
            Some(spelling) => spelling.chars().for_each(&mut count),
            None => count(glyph.letter),
        }
        if letters > 3 {
            return false;
        }
    }
    has_digit
}

/// Takes the pieces from left to right, and whether most of the page runs the other way.
pub fn write(mut pieces: Vec<Piece>, links: &[String], right_to_left: bool) -> String {
    if pieces.iter().any(|piece| matches!(piece, Piece::Glyph(glyph) if is_right_to_left(glyph.letter))) {
        let right_to_left = right_to_left || leaning(pieces.iter().filter_map(Piece::glyph)) >= 0;
        pieces = in_reading_order(&pieces, right_to_left);
    }
    let mut out = String::with_capacity(pieces.len());
    // Where the open link's text begins.
    let mut start = 0;
    let (mut before, mut spaced): (Option<&Glyph>, bool) = (None, false);
    let address = |glyph: &Glyph| glyph.link.map(|link| links[link as usize].as_str());
    let close = |out: &mut String, start: usize, before: &Glyph, next: Option<&Glyph>| {
        let ends_link = next.is_none_or(|next| next.link != before.link && address(next) != address(before));
        if before.struck && (ends_link || next.is_some_and(|next| !next.struck)) {
            out.push_str("~~");
        }
        if let Some(address) = address(before).filter(|_| ends_link) {
            let link = markdown::link(&out[start..], address);
            out.replace_range(start.., &link);
        }
        ends_link
    };
    for piece in &pieces {
        let Some(glyph) = piece.glyph() else {
            spaced = true;
            continue;
        };
        let is_plain = |glyph: &Glyph| !glyph.struck && glyph.link.is_none();
        let mut is_fresh = before.is_none();
        if let Some(before) = before {
            is_fresh = !(is_plain(before) && is_plain(glyph)) && close(&mut out, start, before, Some(glyph));
            if spaced && !out.ends_with(' ') {
                out.push(' ');
            } else if !spaced && before.baseline != glyph.baseline {
                out.push_str(step(before, glyph));
            }
        }
        if is_fresh {
            start = out.len();
        }
        if glyph.struck && (is_fresh || before.is_some_and(|before| !before.struck)) {
            out.push_str("~~");
        }
        match piece {
            Piece::Mirrored(_, bracket) => out.push(*bracket),
            _ => glyph.write(&mut out),
        }
        (before, spaced) = (Some(glyph), false);
    }
    before.map(|last| close(&mut out, start, last, None));
    out.truncate(out.trim_end().len());
    out
}

/// What marks a step up or down. Without it 10² would read as 102, and a note's ¹ would join the figure after it.
fn step(before: &Glyph, glyph: &Glyph) -> &'static str {
    let rise = (before.baseline - glyph.baseline) / before.size.max(glyph.size);
    match glyph.size < 0.9 * before.size {
        true if rise > 0.2 => "^",
        false if rise < -0.2 && before.letter.is_numeric() && glyph.letter.is_numeric() => " ",
        _ => "",
    }
}

/// Reordering is its own inverse for all but deeply nested directions.
fn in_reading_order<'a>(pieces: &[Piece<'a>], right_to_left: bool) -> Vec<Piece<'a>> {
    // One plain character stands in for each piece, so that a figure stays as it is seen whatever script is around it.
    let stand_in = |at: usize| match pieces[at].letter() {
        letter if letter.is_numeric() => '0',
        letter if is_right_to_left(letter) => 'א',
        // A dash is a sign where it opens a figure, unless that is a list's number.
        '-' | '−' | '+'
            if at.checked_sub(1).is_none_or(|before| pieces[before].letter() == ' ')
                && pieces.get(at + 1).is_some_and(|next| next.letter().is_numeric())
                && pieces[at..].iter().any(|piece| piece.letter() == ' ') =>
        {
            '0'
        }
        '٫' | '٬' => ',',
        // Arabic sets it on the left of its figure.
        '%' | '٪' if at.checked_sub(1).is_none_or(|before| !pieces[before].letter().is_numeric()) => '!',
        '٪' => '%',
        letter if BRACKETS.iter().any(|pair| [pair.0, pair.1].contains(&letter)) => '!',
        letter => letter,
    };
    let text: String = (0..pieces.len()).map(stand_in).collect();
    let base = if right_to_left { Level::rtl() } else { Level::ltr() };
    let levels = ParagraphBidiInfo::new(&text, Some(base)).reordered_levels_per_char(0..text.len());
    let order = ParagraphBidiInfo::reorder_visual(&levels);
    let mut ordered: Vec<Piece> = order.iter().map(|at| pieces[*at]).collect();

    // Some programs name a bracket by its shape and others by its meaning. Its place beside a word tells which.
    for (open, close) in BRACKETS {
        let turned = |at: &usize| levels[order[*at]].is_rtl() && [open, close].contains(&ordered[*at].letter());
        let brackets: Vec<usize> = (0..ordered.len()).filter(turned).collect();
        let is_word =
            |at: Option<usize>| at.and_then(|at| ordered.get(at)).is_some_and(|piece| piece.letter().is_alphanumeric());
        let faces_away = |at: &usize| match (is_word(at.checked_sub(1)), is_word(Some(at + 1))) {
            (false, true) => ordered[*at].letter() == close,
            (true, false) => ordered[*at].letter() == open,
            _ => false,
        };
        if brackets.iter().any(faces_away) {
            for at in brackets {
                if let Piece::Glyph(glyph) = ordered[at] {
                    ordered[at] = Piece::Mirrored(glyph, if glyph.letter == open { close } else { open });
                }
            }
        }
    }
    ordered
}
