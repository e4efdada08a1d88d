//! Joins words into fragments: stretches of one line with no gap wider than a space. Distances are in ems.

use super::device::Drawn;
use super::glyph::Glyph;
use super::spelling::{self, Piece};
use super::words::{WORD_GAP, Word};
use crate::pdf::rules::Rules;
use crate::pdf::tags::TaggedCell;
use crate::symbols::is_box;

/// Wider than a space in any usual font.
const MAX_SPACE: f64 = 0.65;
/// Wider than justification makes a space.
const CELL_GAP: f64 = 1.2;
/// Words that overlap by more belong to different texts.
const MAX_OVERLAP: f64 = 0.35;

/// A fragment with its text in reading order.
pub struct Spelled {
    pub text: String,
    pub left: f64,
    pub right: f64,
    pub baseline: f64,
    pub size: f64,
    pub angle: i8,

    pub cell: Option<TaggedCell>,
    /// Digits, with no more letters than a unit or a currency has.
    pub is_figure: bool,
}

/// A fragment that may still grow to the right.
struct Open<'a> {
    pieces: Vec<Piece<'a>>,
    first: &'a Word,
    last: &'a Word,
    largest: &'a Word,
    right: f64,
    /// Of its first glyph to be drawn.
    order: usize,
    cell: Option<TaggedCell>,
    /// Whether it may be the first thing in its column.
    opens_line: bool,
}

struct Joiner<'a> {
    drawn: &'a Drawn,
    rules: &'a Rules,
    /// Most programs draw their spaces, and then even a narrow bare gap parts two cells. TeX only leaves gaps.
    draws_spaces: bool,
}

/// In the order of drawing.
pub fn join(drawn: &Drawn, lines: &[Vec<Word>], rules: &Rules, links: &[String], right_to_left: bool) -> Vec<Spelled> {
    let is_gap = |pair: &&[Word]| (WORD_GAP..MAX_SPACE).contains(&((pair[1].left - pair[0].right) / pair[1].size));
    let gaps: usize = lines.iter().map(|line| line.windows(2).filter(is_gap).count()).sum();
    let draws_spaces = lines.iter().flatten().filter(|word| word.is_space).count() * 2 >= gaps;
    let joiner = Joiner { drawn, rules, draws_spaces };
    let spell = |open: Open| {
        let Glyph { baseline, size, angle, .. } = drawn.glyphs[open.largest.glyphs.start];
        let is_figure = spelling::is_figure(&open.pieces);
        let text = spelling::write(open.pieces, links, right_to_left);
        Spelled { text, left: open.first.left, right: open.right, baseline, size, angle, cell: open.cell, is_figure }
    };
    let mut fragments: Vec<Open> = lines.iter().flat_map(|line| joiner.line(line)).collect();
    fragments.sort_by_key(|fragment| fragment.order);
    fragments.into_iter().map(spell).filter(|fragment| !fragment.text.is_empty()).collect()
}

impl<'a> Joiner<'a> {
    fn line(&self, line: &'a [Word]) -> Vec<Open<'a>> {
        let mut fragments: Vec<Open> = Vec::new();
        let mut first_space = 0;
        for (at, word) in line.iter().enumerate().filter(|(_, word)| !word.is_space) {
            let spaces = &line[std::mem::replace(&mut first_space, at + 1)..at];
            let glyphs = &self.drawn.glyphs[word.glyphs.clone()];
            // Text that overflows its cell runs on under the next one's.
            let overflows = matches!(&fragments[..], [.., under, over] if under.right > over.first.left && self.spaces_drawn_between(under.last, word).is_some());
            let candidate = fragments.len().checked_sub(1 + usize::from(overflows));
            match candidate.and_then(|index| Some((index, self.joins(&fragments[index], spaces, word)?))) {
                Some((index, spaced)) => {
                    let open = &mut fragments[index];
                    open.pieces.extend(spaced.then_some(Piece::Space));
                    open.pieces.extend(glyphs.iter().map(Piece::Glyph));
                    (open.last, open.right) = (word, open.right.max(word.right));
                    (open.order, open.cell) = (open.order.min(word.glyphs.start), open.cell.or(glyphs[0].cell));
                    open.largest = if word.size > 1.1 * open.largest.size { word } else { open.largest };
                }
                None => fragments.push(Open {
                    pieces: glyphs.iter().map(Piece::Glyph).collect(),
                    first: word,
                    last: word,
                    largest: word,
                    right: word.right,
                    order: word.glyphs.start,
                    cell: glyphs[0].cell,
                    opens_line: fragments.last().is_none_or(|before| before.last.pass != word.pass),
                }),
            }
        }
        fragments
    }

    /// `None` unless the second word was drawn straight after the first, with only spaces between.
    fn spaces_drawn_between(&self, first: &Word, second: &Word) -> Option<usize> {
        let between = self.drawn.glyphs.get(first.glyphs.end..second.glyphs.start)?;
        between.iter().all(Glyph::is_space).then_some(between.len())
    }

    /// `None` if the word begins a new fragment, else whether a space comes before it.
    fn joins(&self, open: &Open, spaces: &[Word], word: &Word) -> Option<bool> {
        let (before, glyph) = (&self.drawn.glyphs[open.last.glyphs.end - 1], &self.drawn.glyphs[word.glyphs.start]);
        let em = open.last.size.max(word.size);
        let gap = (word.left - open.right) / em;
        let in_order = self.spaces_drawn_between(open.last, word);
        let in_place = || spaces.iter().filter(|space| gap > 0.04 && space.left > open.right - 0.3 * em).count();
        let past_spaces = spaces.last().map_or(0.0, |space| (space.right - open.right).clamp(0.0, 0.5 * em) / em);
        let spaces = in_order.filter(|count| *count > 0).unwrap_or_else(in_place);

        let runs_through =
            if spaces > 0 { !glyph.starts_run && gap < 0.5 } else { in_order.is_some() && gap.abs() < 0.03 };
        let between = open.right.min(word.left).max(open.last.left + 0.4 * em) - 0.3 * em..word.left + 0.1 * em;
        let is_walled =
            !runs_through && glyph.angle == self.drawn.angle && self.rules.has_wall(between, glyph.centre().y);
        if is_walled || open.cell.zip(glyph.cell).is_some_and(|(a, b)| a != b) {
            return None;
        }
        let is_alone = |test: fn(char) -> bool| matches!(open.pieces[..], [Piece::Glyph(only)] if only.spelling.is_none() && test(only.letter));
        let between_digits = before.letter.is_numeric() && glyph.letter.is_numeric();
        let widest = match () {
            () if is_alone(|letter| matches!(letter, '•' | '◦' | '▪' | '●' | '‣')) => 3.0,
            () if is_alone(is_box) && !is_box(glyph.letter) => 1.5,
            // In accounts the symbol stands at the left of its cell, and the amount at the right.
            () if is_alone(|letter| matches!(letter, '$' | '€' | '£' | '¥'))
                && (glyph.letter.is_numeric() || glyph.letter == '(') =>
            {
                8.0
            }
            () if open.opens_line && !glyph.letter.is_numeric() && is_list_marker(&open.pieces) => 3.0,
            // Columns may be closer than a loose line's words, but are seldom drawn in one pass.
            () if open.last.pass != word.pass => {
                if self.draws_spaces {
                    past_spaces + WORD_GAP
                } else {
                    MAX_SPACE
                }
            }
            () if spaces > 2 || (spaces == 2 && !matches!(before.letter, '.' | '?' | '!' | ':')) => 1.0,
            () if spaces > 0 => 1.5 * CELL_GAP,
            // Figures in neighbouring cells may all but touch, and must not read as one number.
            () if glyph.starts_run && between_digits && open.last.glyphs.len() > 1 => 0.06,
            () if self.draws_spaces && glyph.starts_run && !is_box(glyph.letter) => WORD_GAP,
            () if between_digits => MAX_SPACE,
            () if glyph.starts_run => 0.75 * CELL_GAP,
            () => CELL_GAP,
        };
        // A sign may be made of two glyphs, one over the other.
        let is_overlay = open.last.pass == word.pass && open.last.glyphs.len() == 1 && !between_digits;
        let narrowest = if in_order.is_some() || is_overlay { -1.0 } else { -MAX_OVERLAP };
        (narrowest..widest).contains(&gap).then_some(spaces > 0 || gap > WORD_GAP)
    }
}

fn is_list_marker(pieces: &[Piece]) -> bool {
    match pieces {
        [Piece::Glyph(only)] => matches!(only.letter, '–' | '-' | char::REPLACEMENT_CHARACTER),
        [.., Piece::Glyph(last)] => pieces.len() <= 4 && matches!(last.letter, '.' | ')'),
        _ => false,
    }
}
