//! OpenDocument spreadsheets, which store each cell's displayed text beside its value.

mod styles;

use std::collections::{HashMap, HashSet};

use roxmltree::Node;

use self::styles::CellStyle;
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
    let shared = if package.has("styles.xml") { package.read("styles.xml")? } else { "<none/>".to_owned() };
    let shared = xml::parse(&shared)?;
    let styles = styles::read([shared.root_element(), document.root_element()]);
    let mut workbook = Workbook::default();
    for table in book.children_named("table") {
        let hidden = table.attr("style-name").is_some_and(|style| hiding.contains(style));
        workbook.add(table.attr("name").unwrap_or_default(), hidden, sheet(table, &styles, notes)?)?;
    }
    workbook.finish()
}

fn sheet(table: Node, styles: &HashMap<&str, CellStyle>, notes: &mut Tally) -> Result<Sheet, Error> {
    let repeats = |node: Node, name| node.attr(name).and_then(|count| count.parse::<u32>().ok()).unwrap_or(1);
    let mut sheet = Sheet::default();
    let is_hidden = |node: Node| matches!(node.attr("visibility"), Some("collapse" | "filter"));
    // Where each run of like columns ends, and the style of its cells.
    let mut column_styles: Vec<(u32, Option<&str>)> = Vec::new();
    let before_rows = table.descendants().take_while(|node| node.name() != "table-row");
    for column in before_rows.filter(|node| node.name() == "table-column") {
        let start = column_styles.last().map_or(0, |(end, _)| *end);
        let end = start.saturating_add(repeats(column, "number-columns-repeated"));
        column_styles.push((end, column.attr("default-cell-style-name")));
        sheet.hidden_columns.extend(is_hidden(column).then_some(start..end));
    }
    let mut formulas = Vec::new();
    let mut top = 0u32;
    for row in table.descendants_named("table-row") {
        let rows = top..top.saturating_add(repeats(row, "number-rows-repeated"));
        sheet.hidden_rows.extend(is_hidden(row).then(|| rows.clone()));
        let mut left = 0u32;
        for cell in row.children().filter(|node| node.name().ends_with("table-cell")) {
            let columns = left..left.saturating_add(repeats(cell, "number-columns-repeated"));
            let mut text = cell_text(cell, notes);
            let of_column = || column_styles.get(column_styles.partition_point(|(end, _)| *end <= left))?.1;
            let style = cell.attr("style-name").or(row.attr("default-cell-style-name")).or_else(of_column);
            if let Some(style) = style.and_then(|name| styles.get(name)) {
                text = styled(text, cell, style);
            }
            formulas.extend(
                cell.attr("formula").filter(|_| cell.child("p").is_some()).map(|formula| ((top, left), formula)),
            );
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
    formulas.into_iter().try_for_each(|(position, formula)| sheet.link_by_formula(position, formula, notes))?;
    let formats =
        table.children_named("conditional-formats").flat_map(|list| list.children_named("conditional-format"));
    notes.add(NoteKind::ConditionalFormat, formats.count());
    notes.add(NoteKind::FormControl, table.descendants_named("control").count());
    for shape in table.descendants().filter(|node| matches!(node.name(), "frame" | "custom-shape")) {
        let text = paragraphs(shape.child("text-box").unwrap_or(shape));
        let address = shape.parent().and_then(|parent| parent.attr("href"));
        sheet.asides.extend(address.map(|address| markdown::link("", address)));
        if !text.trim().is_empty() {
            sheet.asides.push(format!("Text box: {text}"));
        } else if shape.name() == "frame" {
            notes.add(if shape.child("object").is_some() { NoteKind::Chart } else { NoteKind::Image }, 1);
        }
    }
    Ok(sheet)
}

fn styled(text: String, cell: Node, style: &CellStyle) -> String {
    let number = || cell.attr("value")?.parse().ok();
    // A negative span of time is the only other value with a sign.
    let number = || number().or(cell.attr("time-value").filter(|span| span.starts_with('-')).map(|_| -1.0));
    style.font.strike(match style.colours.as_ref().and_then(|colours| Some((colours, number()?))) {
        Some((colours, number)) if !text.starts_with('-') || number >= 0.0 => {
            colours.with_colour_in_words(number, text)
        }
        _ => style.font.spell(text),
    })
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
    parent.children_named("p").map(inline).collect::<Vec<_>>().join("\n")
}

fn inline(node: Node) -> String {
    let inner = || node.children().map(inline).collect::<String>();
    match node.name() {
        _ if node.is_text() => node.text().unwrap_or_default().to_owned(),
        "s" | "tab" => " ".to_owned(),
        "line-break" => "\n".to_owned(),
        "a" => markdown::link(&inner(), node.attr("href").unwrap_or_default()),
        _ => inner(),
    }
}
