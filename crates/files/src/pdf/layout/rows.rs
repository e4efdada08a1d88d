//! Gathers lines into rows, whose cells may have several lines. Distances are in ems.
//!
//! Leaving two lines apart only repeats what the page shows, while joining two rows puts figures by the wrong label.
//! So lines are joined only where rules, tags, the order of drawing or the words themselves show that they belong.

use std::ops::Range;

use super::fragment::{Fragment, Line, Span};
use crate::markdown::push_after;

/// Lines of one paragraph or cell are closer than this.
pub const LINE_STEP: f64 = 1.65;
/// Anything taller that has text beside it is a column, not a cell.
const CELL_HEIGHT: f64 = 12.0;

pub struct Cell<'a> {
    /// In reading order, and never empty.
    pub fragments: Vec<Fragment<'a>>,
    pub span: Span,
}

impl<'a> Cell<'a> {
    pub fn last(&self) -> &Fragment<'a> {
        &self.fragments[self.fragments.len() - 1]
    }

    pub fn is_figure(&self) -> bool {
        self.fragments.iter().all(|fragment| fragment.is_figure)
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for fragment in &self.fragments {
            let separator = if would_fuse(&text, fragment.text) { "\n" } else { " " };
            push_after(&mut text, separator, fragment.text);
        }
        text
    }

    /// Each fragment that begins a line, after the one that ends the line above.
    fn breaks(&self) -> impl Iterator<Item = (&Fragment<'a>, &Fragment<'a>)> {
        self.fragments
            .windows(2)
            .map(|pair| (&pair[0], &pair[1]))
            .filter(|(above, below)| below.step_from(above) >= 0.5)
    }
}

pub struct Row<'a> {
    /// From left to right, and never empty.
    pub cells: Vec<Cell<'a>>,
    /// The first and the last baseline.
    pub top: f64,
    pub bottom: f64,
    pub size: f64,
}

impl<'a> Row<'a> {
    /// Takes at least one line.
    pub fn new(lines: &[Line<'a>]) -> Self {
        let first = &lines[0][0];
        let mut row = Self { cells: Vec::new(), top: first.baseline, bottom: first.baseline, size: first.size };
        lines.iter().flatten().for_each(|fragment| row.add(*fragment));
        row
    }

    fn add(&mut self, fragment: Fragment<'a>) {
        (self.top, self.bottom) = (self.top.min(fragment.baseline), self.bottom.max(fragment.baseline));
        let shares = |cell: &&mut Cell| {
            cell.span == fragment.span
                || (cell.span.overlaps(fragment.span) && fragment.step_from(&cell.fragments[0]) >= 0.5)
        };
        if let Some(cell) = self.cells.iter_mut().find(shares) {
            cell.span = cell.span.union(fragment.span);
            cell.fragments.push(fragment);
        } else {
            let at = self.cells.partition_point(|cell| cell.span.left <= fragment.span.left);
            self.cells.insert(at, Cell { fragments: vec![fragment], span: fragment.span });
        }
    }

    pub fn is_wide(&self) -> bool {
        self.cells.len() > 1
    }

    pub fn step_from(&self, above: &Self) -> f64 {
        (self.top - above.bottom) / self.size.min(above.size)
    }

    pub fn fragments(&self) -> impl Iterator<Item = &Fragment<'a>> {
        self.cells.iter().flat_map(|cell| &cell.fragments)
    }

    pub fn cells_over(&self, span: Span) -> impl Iterator<Item = &Cell<'a>> {
        self.cells.iter().filter(move |cell| cell.span.overlaps(span))
    }

    /// Figures do not wrap: where one stands below another, beside other lines, there are several rows.
    pub fn stacks_figures(&self) -> bool {
        let stacks = |cell: &Cell| {
            let mut figures = cell.fragments.iter().filter(|fragment| fragment.is_figure);
            figures.next().zip(figures.next_back()).is_some_and(|(first, last)| last.step_from(first) >= 0.5)
        };
        self.cells.iter().any(stacks) && self.cells.iter().filter(|cell| cell.breaks().next().is_some()).count() > 1
    }

    fn is_drawn_by_cells(&self) -> bool {
        self.fragments().zip(self.fragments().skip(1)).all(|(first, next)| first.order + 1 == next.order)
    }

    /// As a header and the first row have.
    fn has_figure_under_text(&self) -> bool {
        !self.is_uneven() && self.cells.iter().flat_map(Cell::breaks).any(|(_, below)| below.is_figure)
    }

    fn is_uneven(&self) -> bool {
        self.cells.windows(2).any(|pair| pair[0].fragments.len() != pair[1].fragments.len())
    }

    /// Whether most of its cells' lines read on from the line above.
    fn reads_on(&self) -> bool {
        let breaks = || self.cells.iter().flat_map(Cell::breaks);
        let is_short = self.cells.iter().all(|cell| cell.fragments.len() <= 3);
        2 * breaks().filter(|(above, below)| below.continues(above)).count() >= breaks().count()
            && (is_short || self.is_uneven())
    }

    fn is_close_set(&self) -> bool {
        let is_disjoint = self.cells.windows(2).all(|pair| !pair[0].span.overlaps(pair[1].span));
        let reach = self.cells.iter().map(|cell| cell.last().baseline - cell.fragments[0].baseline).fold(0.0, f64::max);
        is_disjoint
            && self.bottom - self.top < reach + self.size
            && self.cells.iter().flat_map(Cell::breaks).all(|(above, below)| below.step_from(above) < LINE_STEP)
    }
}

/// One space between digits could be read as a thousands separator.
pub fn would_fuse(before: &str, after: &str) -> bool {
    before.ends_with(char::is_numeric) && after.starts_with(char::is_numeric)
}

fn is_wide(line: &Line) -> bool {
    line.iter().any(|fragment| fragment.span != line[0].span)
}

/// The rows of text that no rules part.
pub fn unruled<'a>(lines: &[Line<'a>]) -> Vec<Row<'a>> {
    by_drawing(lines, &ties(lines))
}

/// The rows of a ruled table, given which of its lines lie between each two rules.
pub fn ruled<'a>(lines: &[Line<'a>], bands: &[Range<usize>]) -> Vec<Row<'a>> {
    let tied = ties(lines);
    let mut rows = Vec::new();
    for band in bands {
        let within = &lines[band.clone()];
        let row = Row::new(within);

        let tag = |fragment: &Fragment| fragment.cell.map(|cell| cell.row);
        let is_tagged =
            tag(&within[0][0]).is_some() && row.fragments().all(|fragment| tag(fragment) == tag(&within[0][0]));
        let is_drawn_as_one = bands.len() > 2 && row.is_drawn_by_cells();
        // With only a header ruled off, one figure may stand among many labels.
        let is_simple = within.iter().filter(|line| is_wide(line)).count() < 2 && (bands.len() > 3 || within.len() < 4);
        if !row.stacks_figures() && (is_simple || is_tagged || is_drawn_as_one || row.reads_on()) {
            rows.push(row);
        } else {
            rows.extend(by_drawing(within, &tied[band.clone()]));
        }
    }
    rows
}

/// For each line, whether the drawing went back up from it to the line above, as it does from cell to cell.
fn ties(lines: &[Line]) -> Vec<bool> {
    let mut drawn: Vec<(usize, &Fragment)> =
        lines.iter().enumerate().flat_map(|(index, line)| line.iter().map(move |fragment| (index, fragment))).collect();
    drawn.sort_by_key(|(_, fragment)| fragment.order);
    let mut tied = vec![false; lines.len()];
    for at in 1..drawn.len() {
        let ((low, from), (mut high, to)) = (drawn[at - 1], drawn[at]);
        if high >= low || from.span.overlaps(to.span) || from.step_from(to) > CELL_HEIGHT {
            continue;
        }
        // Where cells share their middle, the taller one reaches as far above the other as below it.
        let highest = to.baseline - (from.baseline - to.baseline) - 0.3 * to.size;
        for pair in drawn[..at].windows(2).rev() {
            let ((line, above), (_, below)) = (pair[0], pair[1]);
            let is_stacked = above.span.overlaps(below.span) && (0.5..LINE_STEP).contains(&below.step_from(above));
            if !is_stacked || above.baseline < highest || above.span.overlaps(to.span) {
                break;
            }
            high = high.min(line);
        }
        tied[high + 1..=low].fill(true);
    }
    tied
}

fn by_drawing<'a>(lines: &[Line<'a>], tied: &[bool]) -> Vec<Row<'a>> {
    let mut rows: Vec<Row> = Vec::new();
    let mut start = 0;
    while start < lines.len() {
        let end = start + 1 + tied[start + 1..].iter().take_while(|tied| **tied).count();
        let row = Row::new(&lines[start..end]);
        // A table that is drawn column by column also goes back up, but has no other rows around it.
        let has_next = lines.get(end).is_some_and(|next| is_wide(next) || tied.get(end + 1) == Some(&true));
        let is_among_rows = end - start <= 6
            && row.is_drawn_by_cells()
            && !row.has_figure_under_text()
            && (has_next || (rows.last().is_some_and(Row::is_wide) && row.is_uneven()));
        if end - start == 1 || (row.is_close_set() && !row.stacks_figures() && (is_among_rows || row.reads_on())) {
            push(&mut rows, row);
        } else {
            lines[start..end].chunks(1).for_each(|line| push(&mut rows, Row::new(line)));
        }
        start = end;
    }
    rows
}

/// Adds a row, unless it is the rest of the one above.
fn push<'a>(rows: &mut Vec<Row<'a>>, mut row: Row<'a>) {
    if let Some(above) = rows.last_mut().filter(|above| above.is_wide() && is_rest_of(above, &row)) {
        return row.fragments().for_each(|fragment| above.add(*fragment));
    }
    // Where figures stand by the last line of their label, its first lines have come before.
    while let Some(mut above) =
        rows.pop_if(|above| row.is_wide() && !above.is_wide() && leads_into(&above.cells[0], &row))
    {
        row.fragments().for_each(|fragment| above.add(*fragment));
        row = above;
    }
    rows.push(row);
}

fn is_lowercase(cell: &Cell) -> bool {
    cell.fragments[0].text.starts_with(char::is_lowercase)
}

fn leads_into(above: &Cell, row: &Row) -> bool {
    let mut under = row.cells_over(above.span);
    let (Some(cell), None) = (under.next(), under.next()) else { return false };
    is_lowercase(cell) && above.last().may_wrap() && cell.fragments[0].step_from(above.last()) < LINE_STEP
}

fn is_rest_of(above: &Row, row: &Row) -> bool {
    row.cells.len() < above.cells.len()
        && row.cells.iter().all(|cell| {
            let mut over = above.cells_over(cell.span);
            let (Some(upper), None) = (over.next(), over.next()) else { return false };
            let (end, start) = (upper.last(), &cell.fragments[0]);
            let is_first = upper.span == above.cells[0].span;
            // A lone line in the first column is a row or a subheading, unless it reads on.
            let fits = if is_first {
                is_lowercase(cell) && !is_lowercase(upper)
            } else {
                !row.is_wide() || start.may_run_on()
            };
            fits && end.may_wrap()
                && !start.is_figure
                && start.step_from(end) < if start.may_run_on() { LINE_STEP } else { 1.3 }
        })
}
