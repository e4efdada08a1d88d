//! Spreadsheets to Markdown tables.

pub mod delimited;
mod display;
pub mod ods;
pub mod xls;
pub mod xlsx;

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;
use crate::markdown::{self, MAX_CELLS, Rows, one_line, push_block};

/// The most cells in the rectangle around a sheet's values. Empty rows and columns cost nothing, up to here.
const MAX_AREA: usize = 100_000_000;
/// One cell's text can be repeated or shared many times over.
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_TITLE_ROWS: usize = 5;

/// A row and a column, from 0.
type Position = (u32, u32);

#[derive(Default)]
struct Sheet {
    cells: BTreeMap<Position, String>,
    text_bytes: usize,
    /// Comments and text boxes.
    asides: Vec<String>,
}

impl Sheet {
    fn set(&mut self, position: Position, text: String) -> Result<(), Error> {
        if text.trim().is_empty() {
            return Ok(());
        }
        self.text_bytes += text.len();
        self.cells.insert(position, text);
        if self.text_bytes > MAX_TEXT_BYTES {
            return Err(Error::TooLarge(format!("a sheet holds more than {} MiB of text", MAX_TEXT_BYTES >> 20)));
        }
        if self.cells.len() > MAX_CELLS { Err(markdown::too_many_cells()) } else { Ok(()) }
    }

    /// The table has no row numbers, so the cell is also named by what it and its row say.
    fn comment(&mut self, position @ (row, column): Position, text: &str) {
        let label = self.cells.range((row, 0)..(row, column)).next().map(|(_, label)| label);
        let context: Vec<_> = label.into_iter().chain(self.cells.get(&position)).map(|text| one_line(text)).collect();
        let cell = format!("{}{}", column_name(column), u64::from(row) + 1);
        self.asides.push(format!("Comment on {cell} ({:.80}): {}", context.join(", "), one_line(text)));
    }

    /// The cells, without the rows and columns that are empty throughout.
    fn rows(cells: BTreeMap<Position, String>) -> Result<Rows, Error> {
        let used = |axis: fn(&Position) -> u32| Vec::from_iter(cells.keys().map(axis).collect::<BTreeSet<_>>());
        let (rows, columns) = (used(|position| position.0), used(|position| position.1));
        let extent =
            |used: &[u32]| used.first().zip(used.last()).map_or(0, |(first, last)| (last - first) as usize + 1);
        let (height, width) = (extent(&rows), extent(&columns));
        if height.saturating_mul(width) > MAX_AREA {
            return Err(Error::TooLarge(format!("a sheet spans {height} rows and {width} columns")));
        }
        if rows.len() * columns.len() > MAX_CELLS {
            return Err(markdown::too_many_cells());
        }
        let mut table = vec![vec![String::new(); columns.len()]; rows.len()];
        for ((row, column), text) in cells {
            table[rows.partition_point(|used| *used < row)][columns.partition_point(|used| *used < column)] = text;
        }
        Ok(table)
    }
}

#[derive(Default)]
struct Workbook {
    text: String,
    has_content: bool,
}

impl Workbook {
    fn add(&mut self, name: &str, hidden: bool, sheet: Sheet) -> Result<(), Error> {
        let mut body = titled_table(&Sheet::rows(sheet.cells)?)?;
        sheet.asides.iter().for_each(|aside| push_block(&mut body, aside));
        self.has_content |= !body.is_empty();
        push_block(&mut self.text, &format!("## Sheet: {}{}", one_line(name), if hidden { " (hidden)" } else { "" }));
        push_block(&mut self.text, if body.is_empty() { "[empty sheet]" } else { &body });
        Ok(())
    }

    fn finish(self) -> Result<String, Error> {
        if self.has_content { Ok(self.text) } else { Err(Error::NoText) }
    }
}

/// Leading rows with only their first cell filled are titles: they go above the table, so that its header is the header.
fn titled_table(rows: &[Vec<String>]) -> Result<String, Error> {
    let is_wide = |row: &Vec<String>| row.iter().skip(1).any(|cell| !cell.trim().is_empty());
    let titles = rows.iter().take(MAX_TITLE_ROWS + 1).position(is_wide).unwrap_or(0);
    let mut out = String::new();
    for title in rows[..titles].iter().filter_map(|row| row.first()) {
        push_block(&mut out, title.trim());
    }
    push_block(&mut out, &markdown::table(&rows[titles..])?);
    Ok(out)
}

fn column_name(column: u32) -> String {
    let prefix = (column / 26).checked_sub(1).map(column_name).unwrap_or_default();
    format!("{prefix}{}", char::from(b'A' + (column % 26) as u8))
}
