//! Word documents to Markdown.

mod control;
mod field;
mod inline;
mod line;
mod styles;

use std::collections::HashSet;

use roxmltree::Node;

use self::control::Control;
use self::inline::Field;
use self::line::Line;
use self::styles::Styles;
use super::numbering::Numbering;
use super::xml::{self, Element};
use super::{Package, Relations};
use crate::markdown::{self, Rows, one_line, push_after, push_block};
use crate::note::Tally;
use crate::{Error, NoteKind};

/// The most columns that Word allows.
const MAX_SPAN: usize = 63;
/// For each kind of aside: its part, its element, and the prefix of its Markdown footnote labels.
const ASIDES: [(&str, &str, &str); 3] =
    [("footnotes", "footnote", ""), ("endnotes", "endnote", "end"), ("comments", "comment", "comment")];

pub fn convert(bytes: &[u8], notes: &mut Tally) -> Result<String, Error> {
    let mut package = Package::open(bytes)?;
    let main = package.main_part()?;
    let relations = package.relations(&main)?;
    let styles = package.read_related(&relations, "styles")?;
    let numbering = package.read_related(&relations, "numbering")?;
    let (styles, numbering) = (xml::parse(&styles)?, xml::parse(&numbering)?);
    let mut reader = Reader {
        styles: Styles::new(styles.root_element()),
        numbering: Numbering::new(numbering.root_element()),
        links: Relations::default(),
        fields: Vec::new(),
        control: Control::default(),
        cited: HashSet::new(),
        notes,
        has_text: false,
    };

    let mut out = String::new();
    let source = reader.open(&mut package, &main)?;
    reader.blocks(xml::parse(&source)?.root_element(), &mut out)?;
    // A letterhead alone must not pass for the content of a pasted scan.
    if !reader.has_text {
        return Err(Error::NoText);
    }

    let mut seen = HashSet::new();
    for (kind, label) in [("header", "Page header"), ("footer", "Page footer")] {
        for part in relations.of_kind(kind) {
            let source = reader.open(&mut package, part)?;
            let text = reader.text_of(xml::parse(&source)?.root_element())?;
            if !text.is_empty() && seen.insert(text.clone()) {
                push_block(&mut out, &format!("{label}:{}{text}", if text.starts_with('|') { "\n\n" } else { " " }));
            }
        }
    }
    for (kind, element, prefix) in ASIDES {
        for part in relations.of_kind(kind) {
            let source = reader.open(&mut package, part)?;
            for aside in xml::parse(&source)?.root_element().children_named(element) {
                let label = aside_label(prefix, aside);
                if reader.cited.contains(&label) {
                    let author = aside.attr("author").map(|author| format!("({author}) ")).unwrap_or_default();
                    push_block(&mut out, &format!("{label}: {author}{}", reader.text_of(aside)?.trim_start()));
                }
            }
        }
    }
    Ok(out)
}

fn aside_label(prefix: &str, node: Node) -> String {
    format!("[^{prefix}{}]", node.attr("id").unwrap_or_default())
}

struct Reader<'a> {
    styles: Styles<'a>,
    numbering: Numbering<'a>,
    /// Of the part being read.
    links: Relations,
    /// The fields and the content control around the run being read.
    fields: Vec<Field>,
    control: Control,
    cited: HashSet<String>,
    notes: &'a mut Tally,
    has_text: bool,
}

impl Reader<'_> {
    fn open(&mut self, package: &mut Package, part: &str) -> Result<String, Error> {
        self.links = package.relations(part)?;
        self.fields.clear();
        package.read(part)
    }

    fn text_of(&mut self, container: Node) -> Result<String, Error> {
        let mut out = String::new();
        self.blocks(container, &mut out)?;
        Ok(out)
    }

    fn text_in(&mut self, control: Control, container: Node) -> Result<String, Error> {
        let outer = std::mem::replace(&mut self.control, control);
        let text = self.text_of(container);
        self.control = outer;
        text
    }

    fn blocks(&mut self, container: Node, out: &mut String) -> Result<(), Error> {
        let mut in_list = false;
        for node in container.children().filter(Node::is_element) {
            let after_item = std::mem::take(&mut in_list);
            match node.name() {
                "p" => in_list = self.paragraph(node, after_item, out)?,
                "tbl" => push_block(out, &self.table(node)?),
                "altChunk" => self.notes.add(NoteKind::EmbeddedObject, 1),
                "del" | "moveFrom" => self.notes.add(NoteKind::TrackedChange, 1),
                "Fallback" => {}
                "sdt" => {
                    push_block(out, &control::unwritten_answer(node).unwrap_or_default());
                    push_block(out, &self.text_in(Control::of(node), node)?);
                }
                _ => self.blocks(node, out)?,
            }
        }
        Ok(())
    }

    /// Returns whether the paragraph was a list item.
    fn paragraph(&mut self, paragraph: Node, after_item: bool, out: &mut String) -> Result<bool, Error> {
        let heading = self.styles.heading_level(paragraph);
        let mut line = Line::default();
        self.inline(paragraph, &mut line)?;
        self.end_paragraph();
        let text = line.text();
        let deleted = text.is_empty() && paragraph.child("pPr").is_some_and(|style| style.descendant("del").is_some());
        let place = self.styles.list_place(paragraph).filter(|_| !deleted);
        let item = place.and_then(|(list, depth)| Some((self.numbering.next_label(list, depth)?, depth)));
        match (heading, &item) {
            _ if text.trim().is_empty() => {}
            (Some(level), _) => {
                let label = item.as_ref().map_or("", |(label, _)| label);
                push_block(out, &one_line(&format!("{} {label} {text}", "#".repeat(level))));
            }
            (None, Some((label, depth))) => {
                let separator = if after_item { "\n" } else { "\n\n" };
                push_after(out, separator, &format!("{}{label} {text}", "    ".repeat(*depth)));
            }
            (None, None) => push_block(out, &text),
        }
        push_block(out, &line.text_boxes);
        Ok(item.is_some() && heading.is_none())
    }

    fn table(&mut self, table: Node) -> Result<String, Error> {
        let mut rows = Rows::new();
        for source in members(table, "tr") {
            let style = source.child("trPr");
            if style.is_some_and(|style| style.child("del").is_some()) {
                self.notes.add(NoteKind::TrackedChange, 1);
                continue;
            }
            let span = |style: Option<Node>, name| Some(style?.child(name)?.number("val")?.min(MAX_SPAN));
            let mut row = vec![String::new(); span(style, "gridBefore").unwrap_or(0)];
            for cell in members(source, "tc") {
                let end = row.len() + span(cell.child("tcPr"), "gridSpan").unwrap_or(1).max(1);
                let control = cell.ancestors().nth(2).filter(|outer| outer.name() == "sdt");
                row.push(self.text_in(control.map_or(self.control, Control::of), cell)?);
                row.resize(end, String::new());
            }
            rows.push(row);
        }
        markdown::table(&rows)
    }
}

/// A table's rows or a row's cells, including those wrapped in content controls.
fn members<'a>(parent: Node<'a, 'a>, name: &str) -> Vec<Node<'a, 'a>> {
    parent.children().flat_map(|node| if node.name() == name { vec![node] } else { members(node, name) }).collect()
}
