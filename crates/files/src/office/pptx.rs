//! Presentations to Markdown.

use roxmltree::Node;

use super::numbering::{LEVELS, spell};
use super::xml::{self, Element};
use super::{Package, Relations};
use crate::markdown::{self, Rows, one_line, push_after, push_block};
use crate::note::Tally;
use crate::{Error, NoteKind, symbols};

pub fn convert(bytes: &[u8], notes: &mut Tally) -> Result<String, Error> {
    let mut package = Package::open(bytes)?;
    let main = package.main_part()?;
    let slides = package.relations(&main)?;
    let source = package.read(&main)?;
    let presentation = xml::parse(&source)?;
    let order = presentation.root_element().child("sldIdLst").into_iter().flat_map(|list| list.children_named("sldId"));

    let mut out = String::new();
    let mut has_text = false;
    for (number, entry) in (1..).zip(order) {
        let part = slides.target(entry.relation_id()).ok_or_else(|| Error::corrupt("a slide is missing"))?;
        has_text |= slide(&mut package, part, number, notes, &mut out)?;
    }
    if has_text { Ok(out) } else { Err(Error::NoText) }
}

/// Writes one slide, and returns whether it had any text.
fn slide(package: &mut Package, part: &str, number: u32, notes: &mut Tally, out: &mut String) -> Result<bool, Error> {
    let links = package.relations(part)?;
    let source = package.read(part)?;
    let document = xml::parse(&source)?;
    let root = document.root_element();
    let mut slide = Slide { links: &links, notes, title: String::new(), body: String::new() };
    if let Some(tree) = root.descendant("spTree") {
        slide.shapes(tree)?;
    }

    let hidden = if matches!(root.attr("show"), Some("0" | "false")) { " (hidden)" } else { "" };
    let colon = if slide.title.is_empty() { "" } else { ": " };
    push_block(out, &format!("## Slide {number}{hidden}{colon}{}", slide.title));
    push_block(out, &slide.body);

    let source = package.read_related(&links, "notesSlide")?;
    let spoken_links =
        links.of_kind("notesSlide").next().map(|part| package.relations(part)).transpose()?.unwrap_or_default();
    let mut spoken = String::new();
    for shape in xml::parse(&source)?.root().descendants_named("sp") {
        if matches!(placeholder(shape), None | Some("body")) {
            push_after(&mut spoken, "\n", &xml::plain_text(shape, &spoken_links));
        }
    }
    if !spoken.is_empty() {
        push_block(out, &format!("Speaker notes: {spoken}"));
    }
    let source = package.read_related(&links, "comments")?;
    notes.add(NoteKind::Comment, xml::parse(&source)?.root().descendants_named("cm").count());
    Ok(!spoken.is_empty()
        || root.descendants_named("t").any(|text| text.text().is_some_and(|text| !text.trim().is_empty())))
}

/// The role that a shape takes from the slide's layout.
fn placeholder<'a>(shape: Node<'a, 'a>) -> Option<&'a str> {
    Some(shape.child("nvSpPr")?.descendant("ph")?.attr("type").unwrap_or("body"))
}

struct Slide<'a> {
    links: &'a Relations,
    notes: &'a mut Tally,
    title: String,
    body: String,
}

impl Slide<'_> {
    fn shapes(&mut self, group: Node) -> Result<(), Error> {
        for shape in group.children() {
            let block = match (shape.name(), shape.descendant("tbl")) {
                ("grpSp" | "AlternateContent" | "Choice", _) => {
                    self.shapes(shape)?;
                    continue;
                }
                ("graphicFrame", Some(table)) => self.table(table)?,
                ("graphicFrame" | "pic", _) => xml::left_out(shape, self.notes),
                ("sp", _) => match placeholder(shape) {
                    Some("sldNum") => continue,
                    Some("title" | "ctrTitle") if self.title.is_empty() => {
                        let title = one_line(&self.text(shape, false));
                        self.title = self.linked(shape, title);
                        continue;
                    }
                    role => {
                        let fill = xml::left_out(shape, self.notes);
                        push_block(&mut self.body, &fill);
                        self.text(shape, role == Some("body"))
                    }
                },
                _ => continue,
            };
            let block = self.linked(shape, block);
            push_block(&mut self.body, &block);
        }
        Ok(())
    }

    /// Adds the address that a click on the shape leads to.
    fn linked(&self, shape: Node, text: String) -> String {
        match xml::click_address(shape, self.links) {
            Some(address) if text.contains('\n') || text.contains("](") => {
                format!("{text}\n{}", markdown::link("", address))
            }
            Some(address) => markdown::link(&text, address),
            None => text,
        }
    }

    fn table(&mut self, table: Node) -> Result<String, Error> {
        // Cells that a merge covers are still written, so the columns line up by themselves.
        let row = |row: Node| row.children_named("tc").map(|cell| self.text(cell, false)).collect();
        markdown::table(&table.children_named("tr").map(row).collect::<Rows>())
    }

    fn text(&mut self, shape: Node, bulleted: bool) -> String {
        let mut out = String::new();
        let mut counts = [0usize; LEVELS];
        for paragraph in shape.descendants_named("p") {
            let text: String = paragraph.children().map(|run| self.run(run)).collect();
            if text.trim().is_empty() {
                continue;
            }
            let style = paragraph.child("pPr");
            let bullet = |name| style.and_then(|style| style.child(name));
            let depth = style.and_then(|style| style.number("lvl")).unwrap_or(0).min(LEVELS - 1);
            counts[depth] = if bullet("buAutoNum").is_some() { counts[depth] + 1 } else { 0 };
            counts[depth + 1..].fill(0);
            let label = match bullet("buAutoNum") {
                Some(scheme) => numbered(scheme, counts[depth]),
                None if let Some(tick) = style.and_then(box_bullet) => format!("- {tick} "),
                None if bullet("buChar").is_some() || (bulleted && bullet("buNone").is_none()) => "- ".to_owned(),
                None => String::new(),
            };
            push_after(&mut out, "\n", &format!("{}{label}{text}", "    ".repeat(depth)));
        }
        out
    }

    fn run(&mut self, run: Node) -> String {
        if let Some(equation) = run.descendant("oMath") {
            self.notes.add(NoteKind::Equation, 1);
            return xml::equation(equation);
        }
        let Some(text) = run.child("t").map(|text| xml::run_text(text, self.links)).filter(|text| !text.is_empty())
        else {
            return if run.name() == "br" { "\n" } else { "" }.to_owned();
        };
        let style = run.child("rPr");
        let attribute = |name| style.and_then(|style| style.attr(name));
        if matches!(attribute("strike"), Some("sngStrike" | "dblStrike")) {
            format!("~~{text}~~")
        } else if attribute("baseline").is_some_and(|rise| !rise.starts_with(['0', '-'])) {
            format!("^{text}")
        } else {
            text
        }
    }
}

/// A bullet that is a tick box.
fn box_bullet(style: Node) -> Option<char> {
    symbols::box_in(style.child("buChar")?.attr("char")?, style.child("buFont").and_then(|font| font.attr("typeface")))
}

fn numbered(scheme: Node, position: usize) -> String {
    let styles =
        [("alphaLc", "lowerLetter"), ("alphaUc", "upperLetter"), ("romanLc", "lowerRoman"), ("romanUc", "upperRoman")];
    let style = styles.iter().find(|(prefix, _)| scheme.attr("type").is_some_and(|kind| kind.starts_with(prefix)));
    let count = scheme.number("startAt").unwrap_or(1).saturating_add(position - 1);
    format!("{}. ", spell(count, style.map_or("decimal", |(_, style)| style)))
}
