//! OpenDocument spreadsheets, which store each cell's displayed text beside its value.

use std::collections::HashSet;

use roxmltree::Node;

use super::{Sheet, Workbook};
use crate::markdown::{self, MAX_CELLS};
use crate::note::Tally;
use crate::office::Package;
use crate::office::xml::{self, Element};
use crate::{Error, NoteKind};

const MANIFEST: &str = "META-INF/manifest.xml";

pub fn convert(bytes: &[u8], notes: &mut Tally) -> Result<String, Error> {
    let mut package = Package::open(bytes)?;
    if package.has(MANIFEST) && package.read(MANIFEST)?.contains("encryption-data") {
        return Err(Error::Encrypted);
    }
    let source = package.read("content.xml")?;
    let document = xml::parse(&source)?;
    let book = document.root().descendant("spreadsheet").ok_or_else(|| Error::corrupt("it holds no spreadsheet"))?;
    let hiding: HashSet<_> = document
        .root()
        .descendants_named("table-properties")
        .filter(|properties| properties.attr("display") == Some("false"))
        .filter_map(|properties| properties.parent()?.attr("name"))
        .collect();
    let mut workbook = Workbook::default();
    for table in book.children_named("table") {
        let hidden = table.attr("style-name").is_some_and(|style| hiding.contains(style));
        workbook.add(table.attr("name").unwrap_or_default(), hidden, sheet(table, notes)?)?;
    }
    workbook.finish()
}

fn sheet(table: Node, notes: &mut Tally) -> Result<Sheet, Error> {
    let repeats = |node: Node, name| node.attr(name).and_then(|count| count.parse::<u32>().ok()).unwrap_or(1);
    let mut sheet = Sheet::default();
    let mut top = 0u32;
    for row in table.descendants_named("table-row") {
        let rows = top..top.saturating_add(repeats(row, "number-rows-repeated"));
        let mut left = 0u32;
        for cell in row.children().filter(|node| node.name().ends_with("table-cell")) {
            let columns = left..left.saturating_add(repeats(cell, "number-columns-repeated"));
            let text = cell_text(cell, notes);
            if !text.trim().is_empty() && !columns.is_empty() {
                if rows.len().saturating_mul(columns.len()) > MAX_CELLS {
                    return Err(markdown::too_many_cells());
                }
                for position in rows.clone().flat_map(|row| columns.clone().map(move |column| (row, column))) {
                    sheet.set(position, text.clone())?;
                }
            }
            if let Some(comment) = cell.child("annotation") {
                sheet.comment((top, left), &paragraphs(comment));
            }
            left = columns.end;
        }
        top = rows.end;
    }
    for shape in table.descendants().filter(|node| matches!(node.name(), "frame" | "custom-shape")) {
        let text = paragraphs(shape.child("text-box").unwrap_or(shape));
        if !text.trim().is_empty() {
            sheet.asides.push(format!("Text box: {text}"));
        } else if shape.name() == "frame" {
            notes.add(if shape.child("object").is_some() { NoteKind::Chart } else { NoteKind::Image }, 1);
        }
    }
    Ok(sheet)
}

fn cell_text(cell: Node, notes: &mut Tally) -> String {
    let shown = paragraphs(cell);
    // Long numbers display rounded to an exponent, and a file written by a script may have no display text at all.
    let rounded = shown.contains("E+") && cell.attr("value").is_some();
    if cell.child("p").is_some() && !rounded && !shown.starts_with("###") {
        return shown;
    }
    let stored = ["value", "date-value", "time-value", "boolean-value", "string-value"];
    match (stored.into_iter().find_map(|name| cell.attr(name)), cell.attr("formula")) {
        (Some(value), _) => value.to_owned(),
        (None, Some(formula)) if shown.is_empty() => {
            notes.add(NoteKind::UncalculatedFormula, 1);
            formula.trim_start_matches("of:").to_owned()
        }
        _ => shown,
    }
}

fn paragraphs(parent: Node) -> String {
    let line = |paragraph: Node| -> String {
        let pieces = paragraph.descendants().filter_map(|node| match node.name() {
            "s" | "tab" => Some(" "),
            "line-break" => Some("\n"),
            _ => node.text().filter(|_| node.is_text()),
        });
        pieces.collect()
    };
    parent.children_named("p").map(line).collect::<Vec<_>>().join("\n")
}
