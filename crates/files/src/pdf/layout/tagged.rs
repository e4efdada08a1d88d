//! Tables that the file's tags declare.

use std::collections::BTreeMap;

use super::fragment::{self, Fragment, Span};
use super::rows::Row;
use crate::pdf::tags::{TaggedCell, Tags};

/// A table with a longer cell only lays out the page.
const MAX_CELL_FRAGMENTS: usize = 25;

pub struct Tagged<'a> {
    pub rows: Vec<Row<'a>>,
    /// Whether every row has the same columns. If not, the tags may have left out empty cells, or joined two tables.
    pub is_regular: bool,
}

pub fn tables<'a>(tags: &Tags, fragments: &[Fragment<'a>]) -> Vec<Tagged<'a>> {
    let mut cells: BTreeMap<TaggedCell, Vec<Fragment>> = BTreeMap::new();
    for fragment in fragments {
        fragment.cell.inspect(|cell| cells.entry(*cell).or_default().push(*fragment));
    }
    let cells: Vec<_> = cells.into_iter().collect();
    cells.chunk_by(|(a, _), (b, _)| a.table == b.table).filter_map(|cells| table(tags, cells)).collect()
}

fn table<'a>(tags: &Tags, cells: &[(TaggedCell, Vec<Fragment<'a>>)]) -> Option<Tagged<'a>> {
    if cells.iter().any(|(_, fragments)| fragments.len() > MAX_CELL_FRAGMENTS) {
        return None;
    }
    let extent =
        |fragments: &[Fragment]| fragments.iter().fold(fragments[0].span, |all, fragment| all.union(fragment.span));
    let mut columns: BTreeMap<u32, Span> = BTreeMap::new();
    for (cell, fragments) in cells {
        let span = extent(fragments);
        columns.entry(cell.index).and_modify(|column| *column = column.union(span)).or_insert(span);
    }
    let is_regular = cells.iter().all(|(cell, _)| tags.row_length(*cell) == tags.row_length(cells[0].0))
        && Span::merged(columns.values().copied()).len() == columns.len();

    let row = |cells: &[(TaggedCell, Vec<Fragment<'a>>)]| {
        let widened = cells.iter().flat_map(|(cell, fragments)| {
            let span = if is_regular { columns[&cell.index] } else { extent(fragments) };
            fragments.iter().map(move |fragment| Fragment { span, ..*fragment })
        });
        Row::new(&fragment::lines(widened.collect()))
    };
    let rows: Vec<Row> = cells.chunk_by(|(a, _), (b, _)| a.row == b.row).map(row).collect();
    // Tags are believed only where the page bears them out.
    let is_sound = rows.windows(2).all(|pair| pair[0].top < pair[1].top) && !rows.iter().any(Row::stacks_figures);
    is_sound.then_some(Tagged { rows, is_regular })
}
