//! Writes a region from top to bottom, as paragraphs and as tables that only their alignment shows. Distances are in ems.

use super::fragment::{self, Fragment, Span};
use super::rows::{self, LINE_STEP, Row};
use super::{Text, table};
use crate::Error;
use crate::markdown::{push_after, push_block};

/// Rows of one table are closer than this.
const ROW_STEP: f64 = 4.0;
/// A blank line, and a little more.
const BLANK_STEP: f64 = 2.6;
/// The most rows of one cell that may come between two full rows.
const MAX_LONE_ROWS: usize = 6;
/// Fewer rows of words side by side are as likely to be two addresses as two lists.
const LIST_ROWS: usize = 6;

pub fn write(mut region: Vec<Fragment>, page: &mut Text) -> Result<(), Error> {
    region.sort_by(|a, b| a.baseline.total_cmp(&b.baseline));
    for stretch in region.chunk_by(|a, b| !a.is_table() && !b.is_table()) {
        match stretch {
            [table] if table.is_table() => push_block(&mut page.text, table.text),
            _ => write_rows(&rows::unruled(&fragment::lines(stretch.to_vec())), page)?,
        }
    }
    Ok(())
}

fn write_rows(rows: &[Row], page: &mut Text) -> Result<(), Error> {
    page.is_uncertain |=
        rows.windows(2).any(|pair| is_staggered(&pair[0], &pair[1])) || rows.iter().any(has_clashing_figures);
    let mut line_above = None;
    let mut rest = rows;
    while let Some(group) = rest.split_off(..table_length(rest)) {
        if let [row] = group {
            let is_close = line_above.replace(row).is_some_and(|above| row.step_from(above) < LINE_STEP);
            push_after(&mut page.text, if is_close { "\n" } else { "\n\n" }, &line(row));
        } else {
            line_above = None;
            let table = table::write(group)?;
            page.is_uncertain |= table.is_uncertain || may_be_lists(group);
            push_block(&mut page.text, &table.text);
        }
    }
    Ok(())
}

fn line(row: &Row) -> String {
    let is_paragraphs = row.cells.iter().all(|cell| cell.fragments.len() > 1);
    let mut line = String::new();
    for cell in &row.cells {
        let text = cell.text();
        let between_digits = rows::would_fuse(&line, &text);
        push_after(
            &mut line,
            if is_paragraphs {
                "\n\n"
            } else if between_digits {
                "  "
            } else {
                " "
            },
            &text,
        );
    }
    line
}

/// How many of these rows form a table, or 1.
fn table_length(rows: &[Row]) -> usize {
    let mut length = 1;
    while let Some(above) = rows.get(length - 1).filter(|above| above.is_wide()) {
        let lone = rows[length..].iter().take(MAX_LONE_ROWS).take_while(|row| !row.is_wide()).count();
        let is_close =
            |end: usize, step| rows[length - 1..=end].windows(2).all(|pair| pair[1].step_from(&pair[0]) < step);
        let continues = rows.get(length + lone).is_some_and(|next| match &rows[length..length + lone] {
            _ if !share_gap(above, next) || is_new_header(above, next) => false,
            [] => {
                is_close(length, if straddles(above, next) || straddles(next, above) { BLANK_STEP } else { ROW_STEP })
            }
            // A subheading, a row with only its label, or the later lines of a cell.
            between => {
                let is_subheading = lone == 1 && above.cells.len() == next.cells.len();
                let fits = |row: &Row| row.size < 1.15 * next.size && (is_subheading || !straddles(row, next));
                is_close(length + lone, BLANK_STEP)
                    && between.iter().all(fits)
                    && !straddles(above, next)
                    && !straddles(next, above)
            }
        });
        if !continues {
            // A total may stand alone under its column.
            let is_total = |row: &Row| {
                row.cells[0].is_figure() && above.cells_over(row.cells[0].span).any(|cell| cell.is_figure())
            };
            return length + usize::from(lone > 0 && is_total(&rows[length]) && is_close(length, BLANK_STEP));
        }
        length += lone + 1;
    }
    length
}

/// Wide gaps in the lines of a paragraph do not line up.
fn share_gap(above: &Row, below: &Row) -> bool {
    let gaps = |row: &Row| Span::gaps(&row.cells.iter().map(|cell| cell.span).collect::<Vec<_>>()).collect::<Vec<_>>();
    let (upper, lower) = (gaps(above), gaps(below));
    let is_within = |row: &Row, other: &Row| row.cells.iter().all(|cell| other.cells_over(cell.span).count() == 1);
    below.is_wide()
        && (upper.iter().any(|a| lower.iter().any(|b| a.overlaps(*b)))
            || is_within(above, below)
            || is_within(below, above))
}

fn is_new_header(above: &Row, row: &Row) -> bool {
    row.cells.len() > above.cells.len() + 1
        && row.step_from(above) > 1.9
        && !row.fragments().any(|fragment| fragment.is_figure)
}

fn straddles(row: &Row, other: &Row) -> bool {
    row.cells.iter().any(|cell| other.cells_over(cell.span).nth(1).is_some())
}

/// A figure with no label on its own line, which lies half a line from other text.
fn is_staggered(above: &Row, below: &Row) -> bool {
    let is_bare = |row: &Row| row.cells.iter().all(|cell| cell.is_figure());
    let is_beside = || above.cells.iter().all(|cell| below.cells_over(cell.span).next().is_none());
    below.step_from(above) < 0.9
        && is_bare(above) != is_bare(below)
        && (above.size / below.size - 1.0).abs() < 0.25
        && is_beside()
}

/// One figure printed over another, of which only one may be meant to show.
fn has_clashing_figures(row: &Row) -> bool {
    row.cells
        .windows(2)
        .any(|pair| pair[0].is_figure() && pair[1].is_figure() && pair[0].span.overlap(pair[1].span) > 0.5 * row.size)
}

/// Words alone, drawn column by column, may as well be separate lists that happen to line up.
fn may_be_lists(rows: &[Row]) -> bool {
    let first = |row: &Row| row.cells[0].last().order;
    let second_column = || rows.iter().filter_map(|row| Some(row.cells.get(1)?.fragments[0].order)).min();
    rows.len() >= LIST_ROWS
        && !rows.iter().flat_map(Row::fragments).any(|fragment| fragment.is_figure || fragment.text.ends_with(':'))
        && rows.iter().map(first).max() < second_column()
}
