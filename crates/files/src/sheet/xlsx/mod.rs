//! Excel workbooks. The library gives the cells' values, and the rest is read from the sheet's own XML.

mod asides;
mod outline;
mod rich_values;

use std::collections::HashSet;
use std::io::Cursor;

use calamine::{Data, Reader, Xlsx, XlsxError};

use self::outline::Outline;
use super::display::{Font, Style, Styles};
use super::{Sheet, Workbook, position};
use crate::note::Tally;
use crate::office::xml::{self, Element};
use crate::office::{Package, Relations};
use crate::symbols::SymbolFont;
use crate::{Error, NoteKind, markdown};

type Book<'a> = Xlsx<Cursor<&'a [u8]>>;

pub fn convert(bytes: &[u8], notes: &mut Tally) -> Result<String, Error> {
    let mut package = Package::open(bytes)?;
    let main = package.main_part()?;
    let parts = package.relations(&main)?;
    let source = package.read(&main)?;
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(Error::corrupt)?;
    let rich_values = rich_values::read(&mut package, &parts)?;
    let mut styles = None;
    let mut workbook = Workbook::default();
    for entry in xml::parse(&source)?.root().descendants_named("sheet") {
        let name = entry.attr("name").unwrap_or_default();
        let part = parts.target(entry.relation_id()).ok_or_else(|| Error::corrupt("a sheet is missing"))?;
        let outline = Outline::read(&package.read(part)?)?;
        let mut sheet = cells(&mut book, name, &outline, &mut styles, notes)?;
        for (position, index) in &outline.rich_cells {
            if let Some(Some(value)) = rich_values.get(*index) {
                notes.add(NoteKind::Image, usize::from(value.is_picture));
                sheet.set(*position, value.text.clone())?;
            }
        }
        sheet.hidden_rows = outline.hidden_rows;
        let (surround, relations) = (xml::parse(&outline.surround)?, package.relations(part)?);
        read_surround(surround.root_element(), &relations, &mut sheet, notes)?;
        asides::read(&mut package, &relations, surround.root_element(), &mut sheet, notes)?;
        workbook.add(name, entry.attr("state").is_some_and(|state| state != "visible"), sheet)?;
    }
    workbook.finish()
}

/// Streams the cells, so that a far-off one costs no more than a near one.
fn cells(
    book: &mut Book,
    name: &str,
    outline: &Outline,
    styles: &mut Option<Styles>,
    notes: &mut Tally,
) -> Result<Sheet, Error> {
    let mut sheet = Sheet::default();
    let from_1904 = book.has_1904_epoch();
    let mut reader = match book.worksheet_cells_reader(name) {
        Err(XlsxError::NotAWorksheet(_)) => return Ok(sheet),
        opened => opened.map_err(Error::corrupt)?,
    };
    let styles = styles.get_or_insert_with(|| Styles::new(reader.styles().iter().map(style).collect(), from_1904));
    let mut valueless = HashSet::new();
    while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(Error::corrupt)? {
        match Data::from(cell.get_value().clone()) {
            Data::Empty => drop(valueless.insert(cell.get_position())),
            value => sheet.set(cell.get_position(), styles.display(&value, style))?,
        }
    }
    drop(reader);

    if !valueless.is_empty() || outline.has_link_formulas {
        let mut reader = book.worksheet_cells_reader(name).map_err(Error::corrupt)?;
        while let Some(cell) = reader.next_formula().map_err(Error::corrupt)? {
            let (position, formula) = (cell.get_position(), cell.get_value());
            // Programs that write workbooks often leave formulas for Excel to work out.
            if !formula.is_empty() && valueless.contains(&position) {
                notes.add(NoteKind::UncalculatedFormula, 1);
                sheet.set(position, format!("={formula}"))?;
            } else {
                sheet.link_by_formula(position, formula, notes)?;
            }
        }
    }
    Ok(sheet)
}

fn style(style: &calamine::Style) -> Style {
    let font = style.font.as_ref().map_or_else(Font::default, |font| Font {
        symbols: font.name.as_deref().and_then(SymbolFont::named),
        struck: font.strikethrough,
    });
    let format = style.number_format.as_ref();
    // The library says "General" for a built-in format that it has no code for.
    let code = format.map(|format| &*format.format_code).filter(|code| *code != "General");
    Style::new(format.and_then(|format| format.format_id).unwrap_or(0), code, font)
}

fn read_surround(
    root: roxmltree::Node,
    relations: &Relations,
    sheet: &mut Sheet,
    notes: &mut Tally,
) -> Result<(), Error> {
    for columns in root
        .descendants_named("col")
        .filter(|columns| outline::is_hidden(columns.attr("hidden"), columns.attr("width")))
    {
        let number = |name| columns.attr(name).and_then(|number| number.parse::<u32>().ok()).unwrap_or(0);
        sheet.hidden_columns.push(number("min").saturating_sub(1)..number("max"));
    }
    for link in root.descendants_named("hyperlink") {
        let range = link.attr("ref").unwrap_or_default();
        let (first, last) = range.split_once(':').unwrap_or((range, range));
        let address = markdown::address(relations.target(link.relation_id()), link.attr("location"));
        if let Some((first, last)) = position(first).zip(position(last)) {
            sheet.link(first, last, &address)?;
        }
    }
    notes.add(NoteKind::ConditionalFormat, root.descendants_named("conditionalFormatting").count());
    Ok(())
}
