//! Excel 97–2003 workbooks. The library gives their values, and the rest is read from their records.

mod link;

use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::ops::Range;

use calamine::{Data, Reader, SheetVisible, Xls, XlsError, XlsOptions};

use super::display::{Font, Style, Styles};
use super::{Position, Sheet, Workbook};
use crate::markdown::{self, MAX_CELLS};
use crate::note::Tally;
use crate::symbols::SymbolFont;
use crate::{Error, NoteKind};

// Record types, from [MS-XLS] 2.3.
const FORMULA: u16 = 0x0006;
const NOTE: u16 = 0x001C;
const FONT: u16 = 0x0031;
const OBJ: u16 = 0x005D;
const COL_INFO: u16 = 0x007D;
const BOUND_SHEET: u16 = 0x0085;
const MUL_RK: u16 = 0x00BD;
const XF: u16 = 0x00E0;
const LABEL_SST: u16 = 0x00FD;
const COND_FMT: u16 = 0x01B0;
const HLINK: u16 = 0x01B8;
const NUMBER: u16 = 0x0203;
const ROW: u16 = 0x0208;
const RK: u16 = 0x027E;
const FORMAT: u16 = 0x041E;

pub fn open(bytes: &[u8]) -> Result<Xls<Cursor<&[u8]>>, Error> {
    let mut options = XlsOptions::default();
    options.max_cells = MAX_CELLS;
    Xls::new_with_options(Cursor::new(bytes), options).map_err(|error| match error {
        XlsError::Password => Error::Encrypted,
        XlsError::CellLimitExceeded { .. } => markdown::too_many_cells(),
        other => Error::corrupt(other),
    })
}

pub fn convert(bytes: &[u8], notes: &mut Tally) -> Result<String, Error> {
    let mut book = open(bytes)?;
    let mut records = Records::read(&workbook_stream(bytes)?, notes);
    let style = |(font, id): &(u16, u16)| {
        // There is no font number 4.
        let font = records.fonts.get(usize::from(font - u16::from(*font > 4))).copied().unwrap_or_default();
        Style::new(u32::from(*id), records.codes.get(id).map(String::as_str), font)
    };
    let styles = Styles::new(records.styles.iter().map(style).collect(), book.has_1904_epoch());
    let mut workbook = Workbook::default();
    for (index, entry) in book.sheets_metadata().to_vec().into_iter().enumerate() {
        let range = book.worksheet_range(&entry.name).map_err(Error::corrupt)?;
        let (top, left) = range.start().unwrap_or_default();
        let SheetRecords { cell_styles, hidden_rows, hidden_columns, links } =
            records.sheets.remove(&index).unwrap_or_default();
        let mut sheet = Sheet { hidden_rows, hidden_columns, ..Sheet::default() };
        for (row, column, value) in range.used_cells().filter(|(_, _, value)| **value != Data::Empty) {
            let position = (top + row as u32, left + column as u32);
            let style = cell_styles.get(&position).map_or(usize::MAX, |style| usize::from(*style));
            sheet.set(position, styles.display(value, style))?;
        }
        let formulas = book.worksheet_formula(&entry.name).map_err(Error::corrupt)?;
        let (top, left) = formulas.start().unwrap_or_default();
        for (row, column, formula) in formulas.used_cells() {
            sheet.link_by_formula((top + row as u32, left + column as u32), formula, notes)?;
        }
        links.into_iter().try_for_each(|(first, last, address)| sheet.link(first, last, &address))?;
        workbook.add(&entry.name, entry.visible != SheetVisible::Visible, sheet)?;
    }
    workbook.finish()
}

fn workbook_stream(bytes: &[u8]) -> Result<Vec<u8>, Error> {
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes)).map_err(Error::corrupt)?;
    let mut stream = file.open_stream("Workbook").map_err(|_| Error::corrupt("it is older than Excel 97"))?;
    let mut records = Vec::new();
    stream.read_to_end(&mut records).map_err(Error::corrupt)?;
    Ok(records)
}

#[derive(Default)]
struct Records {
    codes: HashMap<u16, String>,
    fonts: Vec<Font>,
    /// The font and the number format of each.
    styles: Vec<(u16, u16)>,
    /// Sheets' indexes, by where their records begin.
    sheet_starts: HashMap<usize, usize>,
    sheets: HashMap<usize, SheetRecords>,
}

#[derive(Default)]
struct SheetRecords {
    cell_styles: HashMap<Position, u16>,
    hidden_rows: Vec<Range<u32>>,
    hidden_columns: Vec<Range<u32>>,
    /// The first cell, the last, and the address.
    links: Vec<(Position, Position, String)>,
}

/// A byte that tells how wide the characters are, and then the characters.
fn text(bytes: &[u8]) -> Option<String> {
    let (flags, text) = bytes.split_first()?;
    let decoded = match flags & 1 {
        0 => encoding_rs::mem::decode_latin1(text),
        _ => encoding_rs::UTF_16LE.decode_without_bom_handling(text).0,
    };
    Some(decoded.into_owned())
}

fn word(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_le_bytes)
}

impl Records {
    fn read(stream: &[u8], notes: &mut Tally) -> Self {
        let mut records = Self::default();
        let (mut offset, mut sheet) = (0, 0);
        while let Some((kind, length)) = word(stream, offset).zip(word(stream, offset + 2)) {
            sheet = records.sheet_starts.get(&offset).copied().unwrap_or(sheet);
            let end = offset + 4 + usize::from(length);
            let Some(body) = stream.get(offset + 4..end) else { break };
            match kind {
                NOTE => notes.add(NoteKind::Comment, 1),
                // A chart, a text box or a picture.
                OBJ if matches!(word(body, 4), Some(5 | 6 | 8)) => notes.add(NoteKind::Drawing, 1),
                // A tick box, an option button or a list.
                OBJ if matches!(word(body, 4), Some(0x0B | 0x0C | 0x12)) => notes.add(NoteKind::FormControl, 1),
                COND_FMT => notes.add(NoteKind::ConditionalFormat, 1),
                _ => drop(records.record(kind, body, sheet)),
            }
            offset = end;
        }
        records
    }

    fn record(&mut self, kind: u16, body: &[u8], sheet: usize) -> Option<()> {
        match kind {
            BOUND_SHEET => {
                self.sheet_starts.insert(u32::from_le_bytes(*body.first_chunk()?) as usize, self.sheet_starts.len());
            }
            XF => self.styles.push((word(body, 0)?, word(body, 2)?)),
            FONT => {
                let symbols = body.get(15..).and_then(text).and_then(|name| SymbolFont::named(&name));
                self.fonts.push(Font { symbols, struck: word(body, 2)? & 0x08 != 0 });
            }
            FORMAT => drop(self.codes.insert(word(body, 0)?, text(body.get(4..)?)?)),
            _ => self.sheets.entry(sheet).or_default().record(kind, body)?,
        }
        Some(())
    }
}

impl SheetRecords {
    fn record(&mut self, kind: u16, body: &[u8]) -> Option<()> {
        let field = |at| word(body, at).map(u32::from);
        match kind {
            ROW if field(12)? & 0x20 != 0 => self.hidden_rows.push(field(0)?..field(0)? + 1),
            COL_INFO if field(8)? & 1 != 0 || field(4)? == 0 => self.hidden_columns.push(field(0)?..field(2)? + 1),
            HLINK => self.links.push(((field(0)?, field(4)?), (field(2)?, field(6)?), link::address(body.get(8..)?)?)),
            NUMBER | RK | FORMULA | MUL_RK | LABEL_SST => {
                let count = if kind == MUL_RK { body.len().saturating_sub(6) / 6 } else { 1 };
                for index in 0..count {
                    self.cell_styles.insert((field(0)?, field(2)? + index as u32), word(body, 4 + 6 * index)?);
                }
            }
            _ => {}
        }
        Some(())
    }
}
