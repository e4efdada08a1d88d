//! Excel 97–2003 workbooks. The library gives their values but not their number formats, so those are read here.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use calamine::{Data, Reader, SheetVisible, Xls, XlsError, XlsOptions};

use super::display::Formats;
use super::{Position, Sheet, Workbook};
use crate::markdown::{self, MAX_CELLS};
use crate::note::Tally;
use crate::{Error, NoteKind};

// Record types, from [MS-XLS] 2.3.
const FORMULA: u16 = 0x0006;
const NOTE: u16 = 0x001C;
const OBJ: u16 = 0x005D;
const BOUND_SHEET: u16 = 0x0085;
const MUL_RK: u16 = 0x00BD;
const XF: u16 = 0x00E0;
const NUMBER: u16 = 0x0203;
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
    let styling = Styling::read(&workbook_stream(bytes)?, notes);
    let styles = styling.format_ids.iter().map(|id| (u32::from(*id), styling.codes.get(id).map(String::as_str)));
    let formats = Formats::new(styles, book.has_1904_epoch());
    let mut workbook = Workbook::default();
    for (index, entry) in book.sheets_metadata().to_vec().into_iter().enumerate() {
        let range = book.worksheet_range(&entry.name).map_err(Error::corrupt)?;
        let (top, left) = range.start().unwrap_or_default();
        let mut sheet = Sheet::default();
        for (row, column, value) in range.used_cells().filter(|(_, _, value)| **value != Data::Empty) {
            let position = (top + row as u32, left + column as u32);
            let style = styling.cells.get(&(index, position)).map_or(usize::MAX, |style| usize::from(*style));
            sheet.set(position, formats.display(value, style))?;
        }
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
struct Styling {
    codes: HashMap<u16, String>,
    /// By style.
    format_ids: Vec<u16>,
    /// The style of each number, by sheet and position.
    cells: HashMap<(usize, Position), u16>,
    /// Sheets by where their records begin.
    sheet_starts: HashMap<usize, usize>,
}

fn word(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_le_bytes)
}

impl Styling {
    fn read(stream: &[u8], notes: &mut Tally) -> Self {
        let mut styling = Self::default();
        let (mut offset, mut sheet) = (0, 0);
        while let Some((kind, length)) = word(stream, offset).zip(word(stream, offset + 2)) {
            sheet = styling.sheet_starts.get(&offset).copied().unwrap_or(sheet);
            let end = offset + 4 + usize::from(length);
            let Some(body) = stream.get(offset + 4..end) else { break };
            match kind {
                NOTE => notes.add(NoteKind::Comment, 1),
                // A chart, a text box or a picture.
                OBJ if matches!(word(body, 4), Some(5 | 6 | 8)) => notes.add(NoteKind::Drawing, 1),
                _ => drop(styling.record(kind, body, sheet)),
            }
            offset = end;
        }
        styling
    }

    fn record(&mut self, kind: u16, body: &[u8], sheet: usize) -> Option<()> {
        match kind {
            BOUND_SHEET => {
                self.sheet_starts.insert(u32::from_le_bytes(*body.first_chunk()?) as usize, self.sheet_starts.len());
            }
            XF => self.format_ids.push(word(body, 2)?),
            FORMAT => {
                let (flags, text) = body.get(4..)?.split_first()?;
                let code = match flags & 1 {
                    0 => encoding_rs::mem::decode_latin1(text),
                    _ => encoding_rs::UTF_16LE.decode_without_bom_handling(text).0,
                };
                self.codes.insert(word(body, 0)?, code.into_owned());
            }
            NUMBER | RK | FORMULA | MUL_RK => {
                let (row, first) = (u32::from(word(body, 0)?), u32::from(word(body, 2)?));
                let count = if kind == MUL_RK { body.len().saturating_sub(6) / 6 } else { 1 };
                for index in 0..count {
                    self.cells.insert((sheet, (row, first + index as u32)), word(body, 4 + 6 * index)?);
                }
            }
            _ => {}
        }
        Some(())
    }
}
