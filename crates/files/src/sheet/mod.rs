//! Spreadsheets to Markdown tables.

pub mod delimited;
mod display;
mod links;
mod number_format;
pub mod ods;
pub mod xls;
pub mod xlsx;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::Error;
use crate::markdown::{self, MAX_CELLS, Rows, one_line, push_after, push_block};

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
    hidden_rows: Vec<Range<u32>>,
    hidden_columns: Vec<Range<u32>>,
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

    fn comment(&mut self, position: Position, text: &str) {
        self.aside("Comment", position, text);
    }

    /// The table has no row numbers, so the cell is also named by what it and its row say.
    fn aside(&mut self, kind: &str, position @ (row, column): Position, text: &str) {
        let label = self.cells.range((row, 0)..(row, column)).next().map(|(_, label)| label);
        let context: Vec<_> = label.into_iter().chain(self.cells.get(&position)).map(|text| one_line(text)).collect();
        let cell = format!("{}{}", column_name(column), u64::from(row) + 1);
        self.asides.push(format!("{kind} on {cell} ({:.80}): {}", context.join(", "), one_line(text)));
    }

    /// The cells, without the rows and columns that are empty throughout.
    fn into_rows(self) -> Result<Rows, Error> {
        let cells = self.cells;
        let (mut rows, mut columns) = (Vec::new(), BTreeSet::new());
        for (row, column) in cells.keys() {
            rows.extend((rows.last() != Some(row)).then_some(*row));
            columns.insert(*column);
        }
        let columns = Vec::from_iter(columns);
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
        let mut index = 0;
        for ((row, column), text) in cells {
            index += usize::from(rows[index] != row);
            table[index][columns.partition_point(|used| *used < column)] = text;
        }
        let header = title_rows(&table);
        for column in among(&columns, &self.hidden_columns) {
            push_after(&mut table[header][column], " ", "(hidden column)");
        }
        for row in among(&rows, &self.hidden_rows) {
            if let Some(first) = table[row].iter_mut().find(|cell| !cell.is_empty()) {
                first.push_str(" (hidden row)");
            }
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
    fn add(&mut self, name: &str, hidden: bool, mut sheet: Sheet) -> Result<(), Error> {
        let asides = std::mem::take(&mut sheet.asides);
        let mut body = titled_table(&sheet.into_rows()?)?;
        asides.iter().for_each(|aside| push_block(&mut body, aside));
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
fn title_rows(rows: &[Vec<String>]) -> usize {
    let is_wide = |row: &Vec<String>| row.iter().skip(1).any(|cell| !cell.trim().is_empty());
    rows.iter().take(MAX_TITLE_ROWS + 1).position(is_wide).unwrap_or(0)
}

fn titled_table(rows: &[Vec<String>]) -> Result<String, Error> {
    let titles = title_rows(rows);
    let mut out = String::new();
    for title in rows[..titles].iter().filter_map(|row| row.first()) {
        push_block(&mut out, title.trim());
    }
    push_block(&mut out, &markdown::table(&rows[titles..])?);
    Ok(out)
}

/// The indexes of the sorted rows or columns that lie in any of the ranges.
fn among(used: &[u32], ranges: &[Range<u32>]) -> BTreeSet<usize> {
    let index = |bound: u32| used.partition_point(|used| *used < bound);
    ranges.iter().flat_map(|range| index(range.start)..index(range.end)).collect()
}

/// Reads a reference such as `B7`.
fn position(reference: &str) -> Option<Position> {
    let (letters, digits) = reference.split_at(reference.find(|c: char| !c.is_ascii_uppercase()).filter(|n| *n <= 3)?);
    let column = letters.bytes().fold(0, |column, letter| column * 26 + u32::from(letter - b'A') + 1);
    Some((digits.parse::<u32>().ok()?.checked_sub(1)?, column.checked_sub(1)?))
}

fn column_name(column: u32) -> String {
    let prefix = (column / 26).checked_sub(1).map(column_name).unwrap_or_default();
    format!("{prefix}{}", char::from(b'A' + (column % 26) as u8))
}
