//! Joins glyphs into fragments: stretches of one line with no gap wider than a word's.
//!
//! Distances are in ems. Glyphs are taken in the order drawn, which keeps columns of prose apart.

use unicode_bidi::{BidiClass, ParagraphBidiInfo, bidi_class};

/// Wider than kerning.
const WORD_GAP: f64 = 0.15;
/// Wider than justification makes a space.
const CELL_GAP: f64 = 1.2;

/// One glyph, or several that were joined.
///
/// Coordinates are turned with the text: `left` and `right` run along its line, and `baseline` grows downwards.
pub struct Fragment {
    pub text: String,
    pub left: f64,
    pub right: f64,
    pub baseline: f64,
    pub size: f64,
    /// The direction of writing, in tens of degrees.
    pub angle: i8,
    /// Whether a new drawing command begins here.
    pub starts_run: bool,
}

impl Fragment {
    fn is_level_with(&self, other: &Self) -> bool {
        (self.baseline - other.baseline).abs() < 0.6 * self.size.max(other.size)
    }

    fn is_list_marker(&self) -> bool {
        let numbered = self.text.len() <= 4 && self.text.ends_with(['.', ')']);
        numbered || matches!(self.text.as_str(), "•" | "◦" | "▪" | "●" | "‣" | "–" | "-" | "\u{FFFD}")
    }
}

fn is_space(glyph: &Fragment) -> bool {
    glyph.text.trim().is_empty()
}

fn is_digit(glyph: &Fragment) -> bool {
    glyph.text.starts_with(|character: char| character.is_ascii_digit())
}

fn is_right_to_left(text: &str) -> bool {
    !text.is_ascii() && text.chars().any(|character| matches!(bidi_class(character), BidiClass::R | BidiClass::AL))
}

/// Most programs draw their spaces, and then even a narrow bare gap parts two cells. TeX and others only leave gaps.
fn draws_spaces(glyphs: &[Fragment]) -> bool {
    let is_word_gap =
        |pair: &&[Fragment]| (WORD_GAP..CELL_GAP).contains(&((pair[1].left - pair[0].right) / pair[1].size));
    glyphs.iter().filter(|glyph| is_space(glyph)).count() > glyphs.windows(2).filter(is_word_gap).count() / 2
}

pub fn join(glyphs: &[Fragment]) -> Vec<Fragment> {
    let draws_spaces = draws_spaces(glyphs);
    let mut fragments: Vec<Fragment> = Vec::new();
    let mut previous: Option<&Fragment> = None;
    let mut spaced = false;
    for glyph in glyphs {
        if is_space(glyph) {
            spaced |= !glyph.text.is_empty();
            continue;
        }
        let spaced = std::mem::take(&mut spaced);
        let before = previous.replace(glyph);
        // Bold is sometimes faked by drawing a letter twice.
        let near = |a: f64, b: f64| (a - b).abs() < 0.1 * glyph.size;
        if before.is_some_and(|b| b.text == glyph.text && near(b.left, glyph.left) && near(b.baseline, glyph.baseline))
        {
            continue;
        }
        // A ligature spells its letters in reading order, and the whole line is about to be turned round.
        let turned: Option<String> = is_right_to_left(&glyph.text).then(|| glyph.text.chars().rev().collect());
        let text = turned.as_deref().unwrap_or(&glyph.text);

        let on_line = |last: &&mut Fragment| last.angle == glyph.angle && last.is_level_with(glyph);
        let opens_line = !matches!(&fragments[..], [.., other, _] if other.is_level_with(glyph));
        if let Some(last) = fragments.last_mut().filter(on_line) {
            let em = last.size.max(glyph.size);
            let (gap, gap_before) = ((glyph.left - last.right) / em, (last.left - glyph.right) / em);
            let widest = match () {
                () if opens_line && last.is_list_marker() => 3.0,
                () if spaced => 1.5 * CELL_GAP,
                // Figures in neighbouring cells may all but touch, and must not read as one number.
                () if glyph.starts_run && is_digit(glyph) && before.is_some_and(|b| is_digit(b) && !b.starts_run) => {
                    0.06
                }
                () if draws_spaces && glyph.starts_run => 1.5 * WORD_GAP,
                () => CELL_GAP,
            };
            if turned.is_some() && (-WORD_GAP..CELL_GAP).contains(&gap_before) {
                last.text.insert_str(0, &format!("{text}{}", if gap_before > WORD_GAP { " " } else { "" }));
                last.left = glyph.left;
                continue;
            }
            if (-1.0..widest).contains(&gap) {
                // Without a sign, 10² would read as 102.
                let raised =
                    before.is_some_and(|b| glyph.size < 0.9 * b.size && b.baseline - glyph.baseline > 0.2 * em);
                last.text.push_str(if spaced || gap > WORD_GAP {
                    " "
                } else if raised {
                    "^"
                } else {
                    ""
                });
                last.text.push_str(text);
                last.right = last.right.max(glyph.right);
                if glyph.size > last.size {
                    (last.size, last.baseline) = (glyph.size, glyph.baseline);
                }
                continue;
            }
        }
        fragments.push(Fragment { text: text.to_owned(), ..*glyph });
    }
    for fragment in fragments.iter_mut().filter(|fragment| is_right_to_left(&fragment.text)) {
        // Reordering is its own inverse for all but deeply nested directions.
        let bidi =
            ParagraphBidiInfo::new(&fragment.text, (mostly_rtl(&fragment.text)).then_some(unicode_bidi::Level::rtl()));
        fragment.text = bidi.reorder_line(0..fragment.text.len()).into_owned();
    }
    fragments
}

fn mostly_rtl(text: &str) -> bool {
    let count = |classes: &[BidiClass]| text.chars().filter(|letter| classes.contains(&bidi_class(*letter))).count();
    count(&[BidiClass::R, BidiClass::AL]) >= count(&[BidiClass::L])
}

/// A form's answers are drawn after its page. Each goes after the label on its left, or else the text above it.
pub fn insert_by_position(page: &mut Vec<Fragment>, answers: Vec<Fragment>) {
    for answer in answers {
        let beside = |other: &Fragment| other.is_level_with(&answer) && other.left <= answer.left;
        let above = |other: &Fragment| other.baseline < answer.baseline && other.left < answer.right;
        let place = page.iter().rposition(beside).or_else(|| page.iter().rposition(above));
        page.insert(place.map_or(0, |index| index + 1), answer);
    }
}
