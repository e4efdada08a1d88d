//! Cuts a page into regions that are each read from top to bottom. Distances are in ems.
//!
//! A gutter of white space parts either two columns of text or two columns of a table. It is cut only for the first.

use std::ops::Range;

use super::fragment::{self, Fragment, Line, Span};

const MIN_GUTTER: f64 = 0.65;
/// Columns end at a blank this tall across all of them.
const SECTION_GAP: f64 = 2.5;
/// Shorter lines are not prose.
const PROSE_WIDTH: f64 = 8.0;
const MAX_DEPTH: usize = 12;

/// Fragments with no level blank between them.
struct Slab<'a> {
    /// In the order of drawing.
    fragments: Vec<Fragment<'a>>,
    /// What they cover, from left to right.
    covered: Vec<Span>,
    top: f64,
    bottom: f64,
    size: f64,
}

impl Slab<'_> {
    /// Whether a value was drawn straight after its label, across the gap. Those two must stay together.
    fn is_bridged(&self, gap: Span) -> bool {
        self.fragments.windows(2).any(|pair| {
            let (label, value) = (&pair[0], &pair[1]);
            let is_across = label.span.right <= gap.left && value.span.left >= gap.right;
            is_across
                && label.order + 1 == value.order
                && value.step_from(label).abs() < 0.5
                && (value.is_figure || label.text.ends_with(':'))
        })
    }
}

/// In reading order.
pub fn regions(fragments: Vec<Fragment>) -> Vec<Vec<Fragment>> {
    let mut regions = Vec::new();
    cut(fragments, 0, &mut regions);
    regions
}

fn cut<'a>(fragments: Vec<Fragment<'a>>, depth: usize, regions: &mut Vec<Vec<Fragment<'a>>>) {
    let slabs = slabs(fragments);
    let gather = |range: Range<usize>| slabs[range].iter().flat_map(|slab| slab.fragments.iter().copied());
    // Gutters that were not cut, each with the slab where it ends.
    let mut kept: Vec<(Span, usize)> = Vec::new();
    let (mut done, mut at) = (0, 0);
    'slabs: while at < slabs.len() && depth < MAX_DEPTH {
        kept.retain(|(_, end)| *end > at);
        for gap in Span::gaps(&slabs[at].covered).filter(|gap| gap.width() > MIN_GUTTER * slabs[at].size) {
            if slabs[at].is_bridged(gap) || kept.iter().any(|(gutter, _)| gutter.overlaps(gap)) {
                continue;
            }
            let (gutter, range) = follow(&slabs, done, at, gap);
            let sides =
                |range: Range<usize>| gather(range).partition::<Vec<_>, _>(|fragment| fragment.span.left < gutter.left);
            // A table may have something beside it, though the lines above and below run right across.
            let around_table = slabs[at].fragments.iter().any(Fragment::is_table).then_some(at..at + 1);
            let mut ranges = [range.clone()].into_iter().chain(around_table).map(|range| (sides(range.clone()), range));
            let Some(((left, right), range)) = ranges.find(|((left, right), _)| are_columns(left, right)) else {
                let next_table =
                    (at + 1..range.end).find(|index| slabs[*index].fragments.iter().any(Fragment::is_table));
                kept.push((gutter, next_table.unwrap_or(range.end)));
                continue;
            };
            regions.push(gather(done..range.start).collect());
            cut(left, depth + 1, regions);
            cut(right, depth + 1, regions);
            (done, at) = (range.end, range.end);
            continue 'slabs;
        }
        at += 1;
    }
    regions.push(gather(done..slabs.len()).collect());
}

fn slabs(mut fragments: Vec<Fragment>) -> Vec<Slab> {
    let top = |fragment: &Fragment| fragment.baseline - 0.75 * fragment.size;
    fragments.sort_by(|a, b| top(a).total_cmp(&top(b)));
    let mut slabs: Vec<Slab> = Vec::new();
    for fragment in fragments {
        let (top, bottom, size) = (top(&fragment), fragment.baseline + fragment.depth, fragment.size);
        match slabs.last_mut().filter(|slab| top < slab.bottom) {
            Some(slab) => {
                (slab.bottom, slab.size) = (slab.bottom.max(bottom), slab.size.min(size));
                slab.fragments.push(fragment);
            }
            None => slabs.push(Slab { fragments: vec![fragment], covered: Vec::new(), top, bottom, size }),
        }
    }
    for slab in &mut slabs {
        slab.fragments.sort_by_key(|fragment| fragment.order);
        slab.covered = Span::merged(slab.fragments.iter().map(|fragment| fragment.span));
    }
    slabs
}

/// Follows a gap down and then up, as far as it stays open.
fn follow(slabs: &[Slab], first: usize, at: usize, mut gutter: Span) -> (Span, Range<usize>) {
    let mut narrow = |slab: &Slab, blank: f64| {
        let edge = |x| Span { left: x, right: x };
        let within = slab.covered.iter().copied().filter(|span| span.overlaps(gutter));
        let covered: Vec<Span> = [edge(gutter.left)].into_iter().chain(within).chain([edge(gutter.right)]).collect();
        let widest = Span::gaps(&covered).max_by(|a, b| a.width().total_cmp(&b.width()));
        let open = widest.filter(|gap| {
            gap.width() > MIN_GUTTER * slab.size && blank < SECTION_GAP * slab.size && !slab.is_bridged(*gap)
        });
        open.map(|open| gutter = open).is_some()
    };
    let blank = |below: usize| slabs[below].top - slabs[below - 1].bottom;
    let mut end = at + 1 + (at + 1..slabs.len()).take_while(|index| narrow(&slabs[*index], blank(*index))).count();
    let start = at - (first..at).rev().take_while(|index| narrow(&slabs[*index], blank(index + 1))).count();

    // Short lines after the columns leave the gutter open too, but are drawn after the second column.
    let is_left = |fragment: &Fragment| fragment.span.left < gutter.left;
    let right = slabs[start..end].iter().flat_map(|slab| &slab.fragments).filter(|fragment| !is_left(fragment));
    let last_drawn = right.map(|fragment| fragment.order).max();
    while end > at + 1
        && slabs[end - 1].fragments.iter().all(|fragment| is_left(fragment) && Some(fragment.order) > last_drawn)
    {
        end -= 1;
    }
    (gutter, start..end)
}

/// What lies on one side of a gutter.
struct Side<'a> {
    lines: Vec<Line<'a>>,
    /// Of each line, the fragment next to the gutter.
    edge: Vec<Fragment<'a>>,
    width: f64,
}

impl<'a> Side<'a> {
    fn new(fragments: &[Fragment<'a>], nearest: fn(&Line<'a>) -> Fragment<'a>) -> Self {
        let lines = fragment::lines(fragments.to_vec());
        let edge: Vec<_> = lines.iter().map(nearest).collect();
        Self { width: edge.iter().map(|fragment| fragment.span.width()).fold(0.0, f64::max), lines, edge }
    }

    fn count(&self, test: impl Fn(&Fragment) -> bool) -> usize {
        self.edge.iter().filter(|fragment| test(fragment)).count()
    }

    fn is_prose(&self) -> bool {
        let full =
            self.count(|line| !line.is_figure && line.span.width() > (PROSE_WIDTH * line.size).max(0.7 * self.width));
        full >= 2 && 5 * full >= 2 * self.lines.len() && 4 * self.count(|line| line.may_run_on()) >= full
    }

    fn is_list(&self) -> bool {
        2 * self.count(|line| line.text.starts_with(['•', '◦', '▪', '●', '‣'])) >= self.lines.len()
    }

    /// Figures that have no labels on their own side must stay beside the other.
    fn is_bare_figures(&self) -> bool {
        2 * self.lines.iter().filter(|line| line.iter().all(|fragment| fragment.is_figure)).count() >= self.lines.len()
    }

    /// The share of its lines that are within so many ems of being level with one on the other side.
    fn level_with(&self, other: &Self, reach: f64) -> f64 {
        let is_level = |line: &Fragment| {
            let next = other.edge.partition_point(|other| other.baseline < line.baseline - reach * line.size);
            other.edge.get(next).is_some_and(|other| other.baseline < line.baseline + reach * line.size)
        };
        self.count(is_level) as f64 / self.lines.len() as f64
    }
}

fn has_table_beside(side: &[Fragment], other: &[Fragment]) -> bool {
    let is_beside =
        |a: &Fragment, b: &Fragment| a.baseline <= b.baseline + b.depth && b.baseline <= a.baseline + a.depth;
    side.iter()
        .filter(|fragment| fragment.is_table())
        .any(|table| other.iter().any(|fragment| is_beside(table, fragment)))
}

fn are_columns(left: &[Fragment], right: &[Fragment]) -> bool {
    let mut drawn: Vec<(usize, bool)> = left
        .iter()
        .map(|fragment| (fragment.order, true))
        .chain(right.iter().map(|fragment| (fragment.order, false)))
        .collect();
    drawn.sort_unstable();
    let crossings = drawn.windows(2).filter(|pair| pair[0].1 != pair[1].1).count();
    let has_table = has_table_beside(left, right) || has_table_beside(right, left);
    let (left, right) = (Side::new(left, |line| line[line.len() - 1]), Side::new(right, |line| line[0]));
    let (fewer, more) = if left.lines.len() <= right.lines.len() { (&left, &right) } else { (&right, &left) };
    let height = fewer.lines.len();
    // A running head or a caption may be drawn out of turn.
    let is_drawn_apart = crossings == 1 || (crossings <= 8 && 3 * crossings <= height);

    if left.is_prose() && right.is_prose() {
        // A table of long texts is drawn cell by cell, and a scan's text may be laid down straight across.
        return is_drawn_apart || (height >= 6 && 2 * crossings >= 3 * height);
    }
    if !is_drawn_apart || left.is_bare_figures() || right.is_bare_figures() {
        return false;
    }
    if has_table {
        return true;
    }
    if left.is_prose() || right.is_prose() {
        return fewer.level_with(more, 0.15) < 0.7 || left.width.min(right.width) > 0.8 * left.width.max(right.width);
    }
    height >= 2 && ((left.is_list() && right.is_list()) || fewer.level_with(more, 0.5) < 0.5)
}
