//! What lies over a sheet's cells: comments, text boxes, pictures and form controls.

use std::collections::HashMap;

use roxmltree::Node;

use crate::note::Tally;
use crate::office::xml::{self, Element};
use crate::office::{Package, Relations};
use crate::sheet::{Sheet, position};
use crate::symbols::tick_box;
use crate::{Error, NoteKind, markdown};

pub fn read(
    package: &mut Package,
    relations: &Relations,
    root: Node,
    sheet: &mut Sheet,
    notes: &mut Tally,
) -> Result<(), Error> {
    let source = package.read_related(relations, "comments")?;
    for comment in xml::parse(&source)?.root().descendants_named("comment") {
        sheet.comment(comment.attr("ref").and_then(position).unwrap_or_default(), &xml::plain_text(comment, relations));
    }

    // A control's state is in a part of its own, and its caption is in the drawing.
    let mut ticks = HashMap::new();
    for control in root.descendants_named("control") {
        let part = relations.target(control.relation_id());
        let source = part.map(|part| package.read(part)).transpose()?.unwrap_or_else(|| "<none/>".to_owned());
        let state = xml::parse(&source)?;
        let state = state.root_element();
        match state.attr("objectType") {
            Some("CheckBox" | "Radio") => {
                ticks.insert(control.attr("shapeId"), state.attr("checked") == Some("Checked"));
            }
            Some("Button" | "GBox" | "Label") => {}
            _ => notes.add(NoteKind::FormControl, 1),
        }
    }
    let mut unplaced = ticks.len();

    let links =
        relations.of_kind("drawing").next().map(|part| package.relations(part)).transpose()?.unwrap_or_default();
    let source = package.read_related(relations, "drawing")?;
    for shape in xml::parse(&source)?.root().descendants() {
        let text = match shape.name() {
            "pic" | "graphicFrame" => xml::left_out(shape, notes),
            "sp" if shape.parent().is_some_and(|parent| parent.name() != "Fallback") => xml::plain_text(shape, &links),
            _ => continue,
        };
        let id = shape.descendant("cNvPr").and_then(|names| names.attr("id"));
        if let Some(ticked) = ticks.get(&id) {
            unplaced = unplaced.saturating_sub(1);
            sheet.aside("Tick box", anchor(shape).unwrap_or_default(), &format!("{} {text}", tick_box(*ticked)));
        } else if let Some(address) = xml::click_address(shape, &links) {
            sheet.asides.push(markdown::link(&text, address));
        } else if shape.name() == "sp" && !text.is_empty() {
            sheet.asides.push(format!("Text box: {text}"));
        }
    }
    notes.add(NoteKind::FormControl, unplaced);
    notes.add(NoteKind::EmbeddedObject, relations.of_kind("oleObject").chain(relations.of_kind("package")).count());
    Ok(())
}

/// The cell under a shape's top left corner.
fn anchor(shape: Node) -> Option<(u32, u32)> {
    let corner = shape.ancestors().find_map(|ancestor| ancestor.child("from"))?;
    let number = |name| corner.child(name)?.text()?.parse().ok();
    number("row").zip(number("col"))
}
