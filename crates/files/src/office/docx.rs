//! Word documents to Markdown.

use std::collections::HashSet;

use roxmltree::Node;

use super::numbering::Numbering;
use super::styles::Styles;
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
    cited: HashSet<String>,
    notes: &'a mut Tally,
    has_text: bool,
}

impl Reader<'_> {
    fn open(&mut self, package: &mut Package, part: &str) -> Result<String, Error> {
        self.links = package.relations(part)?;
        package.read(part)
    }

    fn text_of(&mut self, container: Node) -> Result<String, Error> {
        let mut out = String::new();
        self.blocks(container, &mut out)?;
        Ok(out)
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

    fn inline(&mut self, parent: Node, line: &mut Line) -> Result<(), Error> {
        let mut marks = Marks::of(parent);
        for node in parent.children().filter(Node::is_element) {
            match node.name() {
                "t" => {
                    let text = node.text().unwrap_or_default();
                    self.has_text |= !text.trim().is_empty();
                    line.push(marks, text);
                }
                "tab" | "ptab" => line.push(marks, "\t"),
                "br" | "cr" => line.push(Marks::default(), "\n"),
                "noBreakHyphen" => line.push(marks, "-"),
                "sym" => {
                    self.notes.add(NoteKind::UnknownCharacter, 1);
                    line.push(marks, "\u{FFFD}");
                }
                "checkBox" => {
                    let checked = is_on(node, if node.child("checked").is_some() { "checked" } else { "default" });
                    line.push(marks, if checked { "☒" } else { "☐" });
                }
                "r" if node.child("rPr").is_some_and(|style| is_on(style, "vanish")) => {
                    self.notes.add(NoteKind::HiddenText, usize::from(node.child("t").is_some()));
                }
                "del" | "moveFrom" => self.notes.add(NoteKind::TrackedChange, 1),
                "ins" | "moveTo" => {
                    self.notes.add(NoteKind::TrackedChange, 1);
                    self.inline(node, line)?;
                }
                "hyperlink" => self.hyperlink(node, line)?,
                "drawing" | "pict" | "object" => {
                    marks = Marks::default();
                    line.push(marks, &xml::left_out(node, self.notes));
                    self.text_boxes(node, &mut line.text_boxes)?;
                }
                "oMath" => {
                    self.has_text = true;
                    self.notes.add(NoteKind::Equation, 1);
                    line.push(marks, &xml::equation(node));
                }
                // A fallback repeats its sibling for older programs.
                "pPr" | "rPr" | "sdtPr" | "Fallback" | "rt" => {}
                name => match ASIDES.iter().find(|aside| name.strip_suffix("Reference") == Some(aside.1)) {
                    Some((_, _, prefix)) => {
                        let label = aside_label(prefix, node);
                        line.push(Marks::default(), &label);
                        self.cited.insert(label);
                    }
                    None => self.inline(node, line)?,
                },
            }
        }
        Ok(())
    }

    fn hyperlink(&mut self, link: Node, line: &mut Line) -> Result<(), Error> {
        let Some(target) = self.links.target(link.relation_id()).map(str::to_owned) else {
            return self.inline(link, line);
        };
        let mut inner = Line::default();
        self.inline(link, &mut inner)?;
        line.push(Marks::default(), &markdown::link(&inner.text(), &target));
        push_block(&mut line.text_boxes, &inner.text_boxes);
        Ok(())
    }

    fn text_boxes(&mut self, node: Node, out: &mut String) -> Result<(), Error> {
        match node.name() {
            "txbxContent" => self.blocks(node, out),
            _ => node.children().try_for_each(|child| self.text_boxes(child, out)),
        }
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
                row.push(self.text_of(cell)?);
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

fn is_on(style: Node, toggle: &'static str) -> bool {
    style.child(toggle).is_some_and(|node| !matches!(node.attr("val"), Some("0" | "false" | "off")))
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Marks {
    bold: bool,
    italic: bool,
    struck: bool,
    raised: bool,
}

impl Marks {
    fn of(run: Node) -> Self {
        run.child("rPr").map_or_else(Self::default, |style| Self {
            bold: is_on(style, "b"),
            italic: is_on(style, "i"),
            struck: is_on(style, "strike") || is_on(style, "dstrike"),
            raised: style.property("vertAlign") == Some("superscript"),
        })
    }
}

/// A paragraph's text. Word splits runs at will, even inside a word, so like ones are joined before marking.
#[derive(Default)]
struct Line {
    runs: Vec<(Marks, String)>,
    text_boxes: String,
}

impl Line {
    fn push(&mut self, marks: Marks, text: &str) {
        match self.runs.last_mut() {
            Some((last, run)) if *last == marks => run.push_str(text),
            _ if text.is_empty() => {}
            _ => self.runs.push((marks, text.to_owned())),
        }
    }

    fn text(&self) -> String {
        let mut out = String::new();
        for (marks, run) in &self.runs {
            let core = run.trim();
            let (before, after) = run.split_once(core).unwrap_or_default();
            let pairs = [(marks.struck, "~~"), (marks.bold, "**"), (marks.italic, "*")];
            let signs = pairs.iter().filter(|(on, _)| *on && !core.is_empty()).map(|(_, sign)| *sign);
            out.extend([before, if marks.raised && !core.is_empty() { "^" } else { "" }]);
            out.extend(signs.clone().chain([core]).chain(signs.rev()).chain([after]));
        }
        out
    }
}
