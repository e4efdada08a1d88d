//! Excel workbooks.

use std::collections::HashSet;
use std::io::Cursor;

use calamine::{Data, Reader, Xlsx, XlsxError};

use super::display::Formats;
use super::{Position, Sheet, Workbook};
use crate::note::Tally;
use crate::office::Package;
use crate::office::xml::{self, Element};
use crate::{Error, NoteKind};

type Book<'a> = Xlsx<Cursor<&'a [u8]>>;

pub fn convert(bytes: &[u8], notes: &mut Tally) -> Result<String, Error> {
    let mut package = Package::open(bytes)?;
    let main = package.main_part()?;
    let parts = package.relations(&main)?;
    let source = package.read(&main)?;
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(Error::corrupt)?;
    let mut formats = None;
    let mut workbook = Workbook::default();
    for entry in xml::parse(&source)?.root().descendants_named("sheet") {
        let name = entry.attr("name").unwrap_or_default();
        let mut sheet = cells(&mut book, name, &mut formats, notes)?;
        if let Some(part) = parts.target(entry.relation_id()) {
            asides(&mut package, part, &mut sheet, notes)?;
        }
        workbook.add(name, entry.attr("state").is_some_and(|state| state != "visible"), sheet)?;
    }
    workbook.finish()
}

/// Streams the cells, so that a far-off one costs no more than a near one.
fn cells(book: &mut Book, name: &str, formats: &mut Option<Formats>, notes: &mut Tally) -> Result<Sheet, Error> {
    let mut sheet = Sheet::default();
    let from_1904 = book.has_1904_epoch();
    let mut reader = match book.worksheet_cells_reader(name) {
        Err(XlsxError::NotAWorksheet(_)) => return Ok(sheet),
        opened => opened.map_err(Error::corrupt)?,
    };
    let formats = formats.get_or_insert_with(|| {
        let formats = reader.styles().iter().map(|style| match &style.number_format {
            // The library says "General" for a built-in format that it has no code for.
            Some(format) => {
                (format.format_id.unwrap_or(0), Some(&*format.format_code).filter(|code| *code != "General"))
            }
            None => (0, None),
        });
        Formats::new(formats, from_1904)
    });
    let mut valueless = HashSet::new();
    while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(Error::corrupt)? {
        match Data::from(cell.get_value().clone()) {
            Data::Empty => drop(valueless.insert(cell.get_position())),
            value => sheet.set(cell.get_position(), formats.display(&value, style))?,
        }
    }
    drop(reader);

    // Programs that write workbooks often leave formulas for Excel to work out.
    if !valueless.is_empty() {
        let mut reader = book.worksheet_cells_reader(name).map_err(Error::corrupt)?;
        while let Some(cell) = reader.next_formula().map_err(Error::corrupt)? {
            if !cell.get_value().is_empty() && valueless.contains(&cell.get_position()) {
                notes.add(NoteKind::UncalculatedFormula, 1);
                sheet.set(cell.get_position(), format!("={}", cell.get_value()))?;
            }
        }
    }
    Ok(sheet)
}

fn asides(package: &mut Package, part: &str, sheet: &mut Sheet, notes: &mut Tally) -> Result<(), Error> {
    let relations = package.relations(part)?;
    let source = package.read_related(&relations, "comments")?;
    for comment in xml::parse(&source)?.root().descendants_named("comment") {
        sheet.comment(comment.attr("ref").and_then(position).unwrap_or_default(), &xml::plain_text(comment));
    }
    let source = package.read_related(&relations, "drawing")?;
    for shape in xml::parse(&source)?.root().descendants() {
        match shape.name() {
            "pic" | "graphicFrame" => drop(xml::left_out(shape, notes)),
            "sp" if shape.parent().is_some_and(|parent| parent.name() != "Fallback") => {
                let text = xml::plain_text(shape);
                sheet.asides.extend((!text.is_empty()).then(|| format!("Text box: {text}")));
            }
            _ => {}
        }
    }
    notes.add(NoteKind::EmbeddedObject, relations.of_kind("oleObject").chain(relations.of_kind("package")).count());
    Ok(())
}

/// Reads a reference such as `B7`.
fn position(reference: &str) -> Option<Position> {
    let (letters, digits) = reference.split_at(reference.find(|c: char| !c.is_ascii_uppercase()).filter(|n| *n <= 3)?);
    let column = letters.bytes().fold(0, |column, letter| column * 26 + u32::from(letter - b'A') + 1);
    Some((digits.parse::<u32>().ok()?.checked_sub(1)?, column.checked_sub(1)?))
}
