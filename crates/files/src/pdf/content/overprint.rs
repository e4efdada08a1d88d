//! Things drawn over one another: accents, strokes through text, letters drawn twice, answers on their blanks.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::canonical_combining_class;

use super::device::Drawn;
use super::glyph::Glyph;
use super::spelling::is_right_to_left;
use super::words::Word;

/// In points: how far above the baseline a line through large print runs.
const MAX_STRIKE_RISE: f64 = 12.0;
/// In ems: how far a copy is moved to make a letter look bold, or to give it a shadow.
const MAX_COPY_OFFSET: f64 = 0.12;

/// The combining form of an accent that TeX draws as a letter of its own.
fn combining(letter: char) -> Option<char> {
    "`´ˆ˜¯˘˙¨˚˝ˇ¸"
        .chars()
        .zip("\u{300}\u{301}\u{302}\u{303}\u{304}\u{306}\u{307}\u{308}\u{30A}\u{30B}\u{30C}\u{327}".chars())
        .find(|(spacing, _)| *spacing == letter)
        .map(|(_, mark)| mark)
}

/// Makes each accent or vowel sign part of the letter that it stands on, which is drawn just before or after it.
pub fn attach_accents(glyphs: &mut [Glyph]) {
    let is_mark = |glyph: &Glyph| glyph.spelling.is_none() && canonical_combining_class(glyph.letter) != 0;
    for index in 0..glyphs.len() {
        let accent = &glyphs[index];
        if accent.letter < '`' || ('a'..='~').contains(&accent.letter) {
            continue;
        }
        let Some(mark) = is_mark(accent).then_some(accent.letter).or_else(|| combining(accent.letter)) else {
            continue;
        };
        let is_base = |at: &usize| glyphs[*at].letter > ' ' && !is_mark(&glyphs[*at]);
        let before = (index.saturating_sub(4)..index).rfind(is_base);
        let after = (index + 1..glyphs.len().min(index + 4)).find(is_base);
        let stands_on = |at: &usize| {
            let base = &glyphs[*at];
            // A mark with no width is drawn from the end of its letter, which in Arabic and Hebrew is the left.
            let lean = if !is_mark(accent) || *at > index || is_right_to_left(base.letter) { 0.05 } else { -0.05 };
            (base.left..base.right).contains(&(accent.centre().x + lean * base.size))
                && (base.baseline - accent.baseline).abs() < 0.8 * base.size
        };
        let Some(base) = before.filter(stands_on).or(after.filter(stands_on)).or(before.filter(|_| is_mark(accent)))
        else {
            continue;
        };
        let mut text = String::new();
        glyphs[base].write(&mut text);
        let composed: String = text.replace('ı', "i").chars().chain([mark]).nfc().collect();
        glyphs[base].spelling = Some(composed.into());
        glyphs[index].erase();
    }
}

/// A struck price or clause must not read as if it stood. A rule that runs on past the text is only a grid line.
pub fn mark_struck(drawn: &mut Drawn) {
    let mut rules = drawn.rules.iter().chain(&drawn.added_rules).filter(|rule| rule.height() < 2.0).peekable();
    if rules.peek().is_none() {
        return;
    }
    let glyphs = &mut drawn.glyphs;
    let mut by_height: Vec<usize> =
        (0..glyphs.len()).filter(|index| glyphs[*index].angle == drawn.angle && glyphs[*index].letter > ' ').collect();
    by_height.sort_by(|a, b| glyphs[*a].baseline.total_cmp(&glyphs[*b].baseline));
    let lines: Vec<&[usize]> = by_height
        .chunk_by(|a, b| (glyphs[*a].baseline, glyphs[*a].size) == (glyphs[*b].baseline, glyphs[*b].size))
        .collect();
    for rule in rules {
        let height = rule.center().y;
        let below = &lines[lines.partition_point(|line| glyphs[line[0]].baseline < height)..];
        let near = below.iter().take_while(|line| glyphs[line[0]].baseline < height + MAX_STRIKE_RISE);
        let through =
            near.filter(|line| (0.18..0.45).contains(&((glyphs[line[0]].baseline - height) / glyphs[line[0]].size)));
        let crossed: Vec<usize> = through
            .flat_map(|line| line.iter().copied())
            .filter(|index| (rule.x0..rule.x1).contains(&glyphs[*index].centre().x))
            .collect();
        let Some(text) = crossed.iter().map(|index| glyphs[*index].bounds()).reduce(|a, b| a.union(b)) else {
            continue;
        };
        if (text.x0 - rule.x0).max(rule.x1 - text.x1) < text.height() {
            crossed.into_iter().for_each(|index| glyphs[index].struck = true);
        }
    }
}

/// Erases the copies of letters, and the blanks that were written on. Returns whether there were any.
pub fn erase_hidden(glyphs: &mut [Glyph], lines: &[Vec<Word>]) -> bool {
    let overlap = |a: &Word, b: &Word| a.right.min(b.right) - a.left.max(b.left) > 0.1 * a.size;
    let mut hidden = Vec::new();
    for line in lines.iter().filter(|line| line.windows(2).any(|pair| overlap(&pair[0], &pair[1]))) {
        let mut order: Vec<usize> = line.iter().flat_map(|word| word.glyphs.clone()).collect();
        order.sort_by(|a, b| glyphs[*a].left.total_cmp(&glyphs[*b].left));
        for (at, index) in order.iter().enumerate() {
            let glyph = &glyphs[*index];
            let reach = MAX_COPY_OFFSET * glyph.size;
            let near = order[..at].iter().rev().take_while(|other| glyph.left - glyphs[**other].left < reach);
            let is_same = |other: &Glyph| {
                other.letter == glyph.letter
                    && other.spelling == glyph.spelling
                    && (other.baseline - glyph.baseline).abs() < reach
            };
            hidden.extend(near.filter(|other| is_same(&glyphs[**other])).map(|other| *other.max(index)));
        }
        let is_blank = |word: &Word| {
            word.glyphs.len() > 2
                && glyphs[word.glyphs.clone()].iter().all(|glyph| matches!(glyph.letter, '_' | '.' | '…'))
        };
        let is_written_on =
            |blank: &Word| line.iter().any(|word| !word.is_space && overlap(blank, word) && !is_blank(word));
        hidden.extend(
            line.iter().filter(|word| is_blank(word) && is_written_on(word)).flat_map(|word| word.glyphs.clone()),
        );
    }
    hidden.iter().for_each(|index| glyphs[*index].erase());
    !hidden.is_empty()
}
