//! Sets a page's fragments out by their place.
//!
//! Tables that are `tagged` or ruled as a `grid` are written first. The rest is cut into `columns`, and each of those
//! is written as a `flow` of paragraphs and tables. A page that runs from right to left is mirrored beforehand.

mod columns;
mod flow;
mod fragment;
mod grid;
mod rows;
mod table;
mod tagged;

use std::collections::{BTreeMap, HashSet};

use hayro::kurbo::{Point, Rect};

use self::fragment::{Fragment, Span};
use self::rows::Row;
use super::content::{self, Content};
use super::rules::Rules;
use super::tags::Tags;
use crate::Error;

#[derive(Default)]
pub struct Text {
    pub text: String,
    /// Whether some value may have been put beside the wrong label.
    pub is_uncertain: bool,
}

pub fn write(content: &Content, tags: &Tags) -> Result<Text, Error> {
    let mut grids = content.rules.grids();
    let mut by_angle: BTreeMap<i8, Vec<Fragment>> = BTreeMap::new();
    for (order, source) in content.fragments.iter().enumerate() {
        let fragment = Fragment::new(source, order);
        let heading = sideways_heading(fragment, source.angle, content.angle, &grids);
        let turn = if heading.is_some() { 0 } else { (source.angle - content.angle).rem_euclid(36) };
        let fragment = heading.unwrap_or(fragment);
        by_angle.entry(turn).or_default().push(if content.right_to_left { fragment.mirrored() } else { fragment });
    }
    if content.right_to_left {
        grids.iter_mut().for_each(Rules::mirror);
    }

    let mut page = Text::default();
    for (turn, fragments) in by_angle {
        let mut found = Found { rest: fragments, tables: Vec::new(), is_uncertain: false };
        if turn == 0 {
            found.take_tables(tags, &grids)?;
        }
        page.is_uncertain |= found.is_uncertain;
        let tables = found.tables.iter().map(|(place, text)| Fragment { text, ..*place });
        for region in columns::regions(tables.chain(found.rest.iter().copied()).collect()) {
            flow::write(region, &mut page)?;
        }
    }
    Ok(page)
}

/// Text that is turned on its side within a grid is a column's heading. It is set on the floor of its cell.
fn sideways_heading<'a>(source: Fragment<'a>, angle: i8, upright: i8, grids: &[Rules]) -> Option<Fragment<'a>> {
    if (angle - upright).rem_euclid(18) != 9 {
        return None;
    }
    let centre = Point::new(source.span.left.midpoint(source.span.right), source.middle());
    let Point { x, y } = content::turn(upright - angle) * centre;
    let grid = grids.iter().find(|grid| !grid.is_frame() && grid.bounds().contains((x, y)))?;
    let floor = grid.level.iter().find(|rule| rule.at > y && rule.covers(x))?;
    let span = Span { left: x - 0.3 * source.size, right: x + 0.3 * source.size };
    Some(Fragment { span, start: span.left, baseline: floor.at - 0.4 * source.size, ..source })
}

struct Found<'a> {
    /// The fragments that are in no table yet.
    rest: Vec<Fragment<'a>>,
    /// Where each table stands, and its text.
    tables: Vec<(Fragment<'a>, String)>,
    is_uncertain: bool,
}

impl<'a> Found<'a> {
    fn take_tables(&mut self, tags: &Tags, grids: &[Rules]) -> Result<(), Error> {
        for table in tagged::tables(tags, &self.rest).iter().filter(|table| table.is_regular) {
            self.take(&table.rows)?;
        }
        let frames: Vec<Rect> = grids.iter().filter(|grid| !grid.is_frame()).map(Rules::bounds).collect();
        for grid in grids {
            for rows in grid::tables(grid, &self.rest) {
                if !self.has_labels_outside(&rows, &frames) {
                    self.take(&rows)?;
                }
            }
        }
        tagged::tables(tags, &self.rest).iter().try_for_each(|table| self.take(&table.rows))
    }

    /// On some forms only the figures are boxed. They must be read with the text beside them.
    fn has_labels_outside(&self, rows: &[Row], grids: &[Rect]) -> bool {
        let is_free = |fragment: &&Fragment| {
            !grids.iter().any(|grid| grid.inflate(fragment.size, 0.0).contains((fragment.start, fragment.middle())))
        };
        let free: Vec<f64> = self
            .rest
            .iter()
            .filter(is_free)
            .filter(|fragment| !fragment.may_run_on())
            .map(|fragment| fragment.baseline)
            .collect();
        let has_label = |row: &&Row| free.iter().any(|baseline| (baseline - row.top).abs() < 0.3 * row.size);
        3 * rows.iter().filter(has_label).count() >= 2 * rows.len()
    }

    /// Writes the rows as a table, unless they are too few or something else lies among them.
    fn take(&mut self, rows: &[Row<'a>]) -> Result<(), Error> {
        // Titles and notes are left to the text around.
        let start = rows.iter().position(Row::is_wide).unwrap_or(rows.len());
        let start = if start > 0
            && rows.get(start).is_some_and(|wide| rows[start - 1].cells[0].span.left > wide.cells[0].span.right)
        {
            start - 1
        } else {
            start
        };
        let end = rows.iter().rposition(|row| row.is_wide() || row.cells[0].is_figure()).map_or(0, |last| last + 1);
        let Some(rows @ [first, .., last]) = rows.get(start..end) else { return Ok(()) };

        let members: HashSet<usize> = rows.iter().flat_map(Row::fragments).map(|fragment| fragment.order).collect();
        let span = rows.iter().flat_map(|row| &row.cells).fold(first.cells[0].span, |all, cell| all.union(cell.span));
        let order = members.iter().copied().min().unwrap_or(0);
        let depth = (last.bottom - first.top).max(1.0);
        let place = Fragment {
            span,
            start: span.left,
            baseline: first.top,
            depth,
            order,
            is_figure: false,
            ..first.cells[0].fragments[0]
        };
        let intrudes = |other: &Fragment| {
            other.span.overlaps(span)
                && (first.top..last.bottom).contains(&other.baseline)
                && !members.contains(&other.order)
        };
        if self.rest.iter().chain(self.tables.iter().map(|(place, _)| place)).any(intrudes) {
            return Ok(());
        }
        let table = table::write(rows)?;
        self.is_uncertain |= table.is_uncertain;
        self.tables.push((place, table.text));
        self.rest.retain(|fragment| !members.contains(&fragment.order));
        Ok(())
    }
}
