//! Gathers glyphs into words as they are drawn, and words into lines by their place. Distances are in ems.

use std::ops::Range;

use super::glyph::Glyph;

/// Wider than kerning.
pub const WORD_GAP: f64 = 0.15;

/// Glyphs that follow one another closely in one drawing command, or a single space.
pub struct Word {
    pub glyphs: Range<usize>,
    pub left: f64,
    pub right: f64,
    pub size: f64,
    pub is_space: bool,
    /// Words that were drawn without leaving their line have the same pass.
    pub pass: usize,
}

/// A superscript is level with its line, though further from it than text of the same size may be.
fn is_level(a: &Glyph, b: &Glyph) -> bool {
    let (small, large) = if a.size < b.size { (a.size, b.size) } else { (b.size, a.size) };
    let reach = if small < 0.9 * large && small > 0.45 * large { 0.5 * large } else { 0.35 * small };
    a.angle == b.angle && (a.baseline - b.baseline).abs() < reach
}

/// One that comes straight after its word may be raised higher still.
fn is_script(before: &Glyph, glyph: &Glyph) -> bool {
    let (gap, rise) = ((glyph.left - before.right) / before.size, (before.baseline - glyph.baseline) / before.size);
    before.angle == glyph.angle
        && glyph.size < 0.9 * before.size
        && (-0.2..1.5).contains(&gap)
        && (0.0..0.65).contains(&rise)
}

fn extends(before: &Glyph, glyph: &Glyph) -> bool {
    let gap = (glyph.left - before.right) / glyph.size;
    (!glyph.starts_run || (glyph.letter == '_' && is_level(before, glyph)))
        && gap < WORD_GAP
        && gap > -0.35
        && glyph.left > before.left + 0.12 * glyph.size
        && glyph.letter != ' '
        && before.letter != ' '
        && (glyph.letter == '_') == (before.letter == '_')
}

/// From top to bottom, each from left to right.
pub fn lines(glyphs: &[Glyph]) -> Vec<Vec<Word>> {
    // Each pass, with its largest glyph.
    let mut passes: Vec<(&Glyph, Vec<Word>)> = Vec::new();
    // The last glyph that was neither raised nor lowered. A scanned line may slope.
    let mut guide = None;
    for (index, glyph) in glyphs.iter().enumerate() {
        if let Some((_, words)) = passes.last_mut()
            && let Some(word) = words.last_mut()
            && extends(&glyphs[index - 1], glyph)
        {
            (word.glyphs.end, word.right) = (index + 1, glyph.right);
            continue;
        }
        if !guide.is_some_and(|guide| is_level(guide, glyph) || is_script(guide, glyph)) {
            passes.push((glyph, Vec::new()));
        }
        let pass = passes.len() - 1;
        let (largest, words) = &mut passes[pass];
        if largest.is_space() || (glyph.size > 1.1 * largest.size && !glyph.is_space()) {
            *largest = glyph;
        }
        if glyph.size > 0.9 * largest.size {
            guide = Some(glyph);
        }
        let Glyph { left, right, size, .. } = *glyph;
        words.push(Word { glyphs: index..index + 1, left, right, size, is_space: glyph.is_space(), pass });
    }

    passes.sort_by(|(a, _), (b, _)| a.angle.cmp(&b.angle).then(a.baseline.total_cmp(&b.baseline)));
    let mut lines: Vec<(&Glyph, Vec<Word>)> = Vec::new();
    for (glyph, mut words) in passes {
        match lines.last_mut().filter(|(largest, _)| is_level(largest, glyph)) {
            Some((largest, line)) => {
                line.append(&mut words);
                *largest = if glyph.size > 1.1 * largest.size { glyph } else { largest };
            }
            None => lines.push((glyph, words)),
        }
    }
    lines.iter_mut().for_each(|(_, line)| line.sort_by(|a, b| a.left.total_cmp(&b.left)));
    lines.into_iter().map(|(_, line)| line).collect()
}
