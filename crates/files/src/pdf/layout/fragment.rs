//! The pieces that a page is laid out from.

use crate::pdf::content::Spelled;
use crate::pdf::tags::TaggedCell;

#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub left: f64,
    pub right: f64,
}

impl Span {
    pub fn width(self) -> f64 {
        self.right - self.left
    }

    /// Negative for spans that are apart.
    pub fn overlap(self, other: Self) -> f64 {
        self.right.min(other.right) - self.left.max(other.left)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.overlap(other) > 0.0
    }

    pub fn union(self, other: Self) -> Self {
        Self { left: self.left.min(other.left), right: self.right.max(other.right) }
    }

    /// Joins those that overlap. The result runs from left to right.
    pub fn merged(spans: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut spans: Vec<Self> = spans.collect();
        spans.sort_by(|a, b| a.left.total_cmp(&b.left));
        spans.dedup_by(|next, kept| {
            let overlaps = next.left < kept.right;
            kept.right = if overlaps { kept.right.max(next.right) } else { kept.right };
            overlaps
        });
        spans
    }

    pub fn gaps(spans: &[Self]) -> impl Iterator<Item = Self> {
        spans.windows(2).map(|pair| Self { left: pair[0].right, right: pair[1].left })
    }
}

/// A stretch of one line, or a whole table that has been written already.
#[derive(Clone, Copy)]
pub struct Fragment<'a> {
    pub text: &'a str,
    /// In a ruled or tagged table, that of its cell.
    pub span: Span,
    /// Where the text itself begins.
    pub start: f64,
    pub baseline: f64,
    pub size: f64,
    /// How far a table reaches below its first line. Text has no depth.
    pub depth: f64,
    /// Its place in the order of drawing.
    pub order: usize,
    pub cell: Option<TaggedCell>,
    pub is_figure: bool,
}

impl<'a> Fragment<'a> {
    pub fn new(source: &'a Spelled, order: usize) -> Self {
        let Spelled { ref text, left, right, baseline, size, cell, is_figure, .. } = *source;
        Self { text, span: Span { left, right }, start: left, baseline, size, depth: 0.0, order, cell, is_figure }
    }

    pub fn mirrored(self) -> Self {
        Self { span: Span { left: -self.span.right, right: -self.span.left }, start: -self.span.right, ..self }
    }

    pub fn is_table(&self) -> bool {
        self.depth > 0.0
    }

    pub fn middle(&self) -> f64 {
        self.baseline - 0.35 * self.size
    }

    /// In ems.
    pub fn step_from(&self, above: &Self) -> f64 {
        (self.baseline - above.baseline) / self.size.min(above.size)
    }

    /// Whether it begins as the middle of a sentence may. In a script with no capitals, any word does.
    pub fn may_run_on(&self) -> bool {
        !self.is_figure
            && self
                .text
                .trim_start_matches(['(', '['])
                .starts_with(|first: char| first.is_alphabetic() && !first.is_uppercase())
    }

    /// Whether it is long enough to have been broken.
    pub fn may_wrap(&self) -> bool {
        !self.is_figure && (self.text.contains([' ', '-', ',']) || self.text.len() > 16)
    }

    pub fn continues(&self, above: &Self) -> bool {
        above.may_wrap() && self.may_run_on()
    }
}

/// Fragments that are level with one another, from left to right. Never empty.
pub type Line<'a> = Vec<Fragment<'a>>;

pub fn lines(mut fragments: Vec<Fragment>) -> Vec<Line> {
    fragments.sort_by(|a, b| a.baseline.total_cmp(&b.baseline));
    let mut lines: Vec<Line> = Vec::new();
    for fragment in fragments {
        match lines.last_mut().filter(|line| fragment.step_from(&line[0]) < 0.5) {
            Some(line) => line.push(fragment),
            None => lines.push(vec![fragment]),
        }
    }
    lines.iter_mut().for_each(|line| line.sort_by(|a, b| a.start.total_cmp(&b.start)));
    lines
}
