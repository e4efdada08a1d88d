//! Puts each cell of some rows under its column, so that an empty cell does not shift its neighbours.

use super::fragment::Span;
use super::rows::{Cell, Row};
use crate::Error;
use crate::markdown::{self, Rows, push_after};

/// Rows this near the top may be headings over several columns.
const HEADER_ROWS: usize = 2;

pub struct Table {
    pub text: String,
    /// Whether some figure has no clear column.
    pub is_uncertain: bool,
}

pub fn write(rows: &[Row]) -> Result<Table, Error> {
    let columns = columns(rows);
    if columns.len().saturating_mul(rows.len()) > markdown::MAX_CELLS {
        return Err(markdown::too_many_cells());
    }
    let mut is_uncertain = false;
    let mut table = Rows::new();
    for (index, row) in rows.iter().enumerate() {
        let mut texts = vec![String::new(); columns.len()];
        let mut before: Option<(usize, &Cell)> = None;
        for cell in &row.cells {
            let first = columns.partition_point(|column| column.right <= cell.span.left).min(columns.len() - 1);
            let reached = columns[first..].iter().take_while(|column| column.left < cell.span.right).count();
            let is_taken = before.is_some_and(|(column, _)| column >= first);
            let column = first + usize::from(is_taken && reached > 1);
            let is_own_span = cell.span.left == cell.fragments[0].start;
            let straddles = reached > 1 && is_own_span && index >= HEADER_ROWS && row.is_wide();
            let shares = before.is_some_and(|(other, before)| other >= column && before.is_figure());
            is_uncertain |= cell.is_figure() && (straddles || shares);
            push_after(&mut texts[column], if shares { "  " } else { " " }, &cell.text());
            before = Some((column, cell));
        }
        table.push(texts);
    }
    join_headings(&mut table, &rows[0], columns);
    Ok(Table { text: markdown::table(&table)?, is_uncertain })
}

/// Disjoint spans from left to right. A cell that covers a gap in another row spans columns, and does not define one.
fn columns(rows: &[Row]) -> Vec<Span> {
    let between = |pair: &[Cell]| Span { left: pair[0].span.right.min(pair[1].span.left), right: pair[1].span.left };
    let mut gaps: Vec<Span> = rows.iter().flat_map(|row| row.cells.windows(2).map(between)).collect();
    gaps.sort_by(|a, b| a.left.total_cmp(&b.left));
    // Each now holds the earliest end of the gaps that begin there or later.
    for at in (1..gaps.len()).rev() {
        gaps[at - 1].right = gaps[at - 1].right.min(gaps[at].right);
    }
    let is_narrow = |span: &Span| {
        gaps.get(gaps.partition_point(|gap| gap.left <= span.left)).is_none_or(|gap| gap.right >= span.right)
    };
    let body = rows[1..].iter().filter(|row| row.is_wide()).flat_map(|row| &row.cells);
    let mut columns = Span::merged(body.map(|cell| cell.span).filter(is_narrow));

    let rest = || rows.iter().flat_map(|row| &row.cells).map(|cell| cell.span);
    for span in rest().filter(is_narrow).chain(rest()) {
        let at = columns.partition_point(|column| column.right <= span.left);
        if columns.get(at).is_none_or(|column| column.left >= span.right) {
            columns.insert(at, span);
        }
    }
    columns
}

/// A heading set left over figures set right comes out as two half-empty columns, and so does the reverse.
fn join_headings(table: &mut Rows, header: &Row, mut columns: Vec<Span>) {
    let mut column = 0;
    while column < columns.len() {
        let is_bare = table[1..].iter().all(|row| row[column].is_empty());
        let is_heading = header
            .cells_over(columns[column])
            .any(|cell| cell.span.left == cell.fragments[0].start && !cell.is_figure() && !table[0][column].is_empty());
        let is_headless = |other: &usize| {
            table[0].get(*other).is_some_and(String::is_empty) && header.cells_over(columns[*other]).next().is_none()
        };
        // The first column is often a list of labels that has no heading.
        let neighbours = [column.checked_sub(1).filter(|left| *left > 0), Some(column + 1)]
            .into_iter()
            .flatten()
            .filter(is_headless);
        let nearest = neighbours
            .max_by(|a, b| columns[*a].overlap(columns[column]).total_cmp(&columns[*b].overlap(columns[column])));
        match nearest.filter(|_| is_bare && is_heading) {
            Some(body) => {
                table[0].swap(column, body);
                table.iter_mut().for_each(|row| drop(row.remove(column)));
                columns.remove(column);
            }
            None => column += 1,
        }
    }
}
