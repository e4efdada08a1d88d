//! What stands within a paragraph: runs, links, fields, controls and drawings.

use roxmltree::Node;

use super::control::{self, Control};
use super::field::{self, Meaning};
use super::line::{Line, Marks, Role};
use super::{ASIDES, Reader, aside_label};
use crate::office::xml::{self, Element};
use crate::symbols::SymbolFont;
use crate::{Error, NoteKind, markdown};

/// A field that has begun and not yet ended.
#[derive(Default)]
pub struct Field {
    /// Until the result begins.
    instruction: Option<String>,
    /// Whether the field was written from its own data, so that a saved result would repeat it.
    is_written: bool,
    role: Role,
}

impl Reader<'_> {
    pub(super) fn inline(&mut self, parent: Node, line: &mut Line) -> Result<(), Error> {
        let style = parent.first_element_child().filter(|style| style.name() == "rPr");
        if style.is_some_and(|style| style.is_on("vanish")) && parent.child("fldChar").is_none() {
            self.notes.add(NoteKind::HiddenText, usize::from(parent.child("t").is_some()));
            return Ok(());
        }
        let marks = style.map(Marks::of).unwrap_or_default();
        for node in parent.children().filter(Node::is_element) {
            match node.name() {
                name @ ("t" | "instrText") => {
                    let text = node.text().unwrap_or_default();
                    let font = style.and_then(|style| self.styles.symbol_font(style));
                    let spelled = font.map(|font| self.spell(font, text));
                    let text = spelled.as_deref().unwrap_or(text);
                    if !self.add_to_instruction(text) && name == "t" {
                        self.write(line, marks, text);
                    }
                }
                "sym" => {
                    let code = node.attr("char").and_then(|code| char::from_u32(u32::from_str_radix(code, 16).ok()?));
                    let font = node.attr("font").and_then(SymbolFont::named);
                    let text = String::from(code.unwrap_or(char::REPLACEMENT_CHARACTER));
                    let is_private = code.is_none_or(|code| ('\u{F000}'..='\u{F0FF}').contains(&code));
                    let text = font
                        .or(is_private.then_some(SymbolFont::Other))
                        .map(|font| self.spell(font, &text))
                        .unwrap_or(text);
                    if !self.add_to_instruction(&text) {
                        self.write(line, marks, &text);
                    }
                }
                "tab" | "ptab" => line.push(self.role(), marks, "\t"),
                "br" | "cr" => line.push(Role::Plain, Marks::default(), "\n"),
                "noBreakHyphen" => line.push(self.role(), marks, "-"),
                "fldChar" => match node.attr("fldCharType") {
                    Some("begin") => {
                        let answer = field::answer(node).inspect(|answer| self.write(line, marks, answer));
                        self.fields.push(Field {
                            instruction: Some(String::new()),
                            is_written: answer.is_some(),
                            role: Role::Plain,
                        });
                    }
                    kind => {
                        self.begin_result(line, marks);
                        self.fields.pop_if(|_| kind == Some("end"));
                    }
                },
                "fldSimple" => {
                    let field = Field { instruction: node.attr("instr").map(str::to_owned), ..Field::default() };
                    self.within(field, node, line)?;
                }
                "hyperlink" => {
                    let target = self.links.target(node.relation_id());
                    let address = target.map(|target| markdown::address(Some(target), node.attr("anchor")));
                    let role = address.map_or(Role::Plain, |address| Role::Link(address.into()));
                    self.within(Field { role, ..Field::default() }, node, line)?;
                }
                "sdt" => {
                    control::unwritten_answer(node).inspect(|answer| self.write(line, marks, answer));
                    let outer = std::mem::replace(&mut self.control, Control::of(node));
                    self.inline(node, line)?;
                    self.control = outer;
                }
                "del" | "moveFrom" => self.notes.add(NoteKind::TrackedChange, 1),
                "ins" | "moveTo" => {
                    self.notes.add(NoteKind::TrackedChange, 1);
                    self.inline(node, line)?;
                }
                "drawing" | "pict" | "object" => self.drawing(node, line)?,
                "oMath" => {
                    self.notes.add(NoteKind::Equation, 1);
                    self.write(line, marks, &xml::equation(node));
                }
                // A fallback repeats its sibling for older programs.
                "pPr" | "rPr" | "sdtPr" | "Fallback" | "rt" => {}
                name => match ASIDES.iter().find(|aside| name.strip_suffix("Reference") == Some(aside.1)) {
                    Some((_, _, prefix)) => {
                        let label = aside_label(prefix, node);
                        line.push(Role::Plain, Marks::default(), &label);
                        self.cited.insert(label);
                    }
                    None => self.inline(node, line)?,
                },
            }
        }
        Ok(())
    }

    /// A field that is never closed must not swallow the rest of the document.
    pub(super) fn end_paragraph(&mut self) {
        for field in &mut self.fields {
            (field.instruction, field.is_written) = (None, false);
        }
    }

    fn role(&self) -> Role {
        let link = self.fields.iter().rfind(|field| field.role != Role::Plain);
        if self.control.is_prompt { Role::Prompt } else { link.map(|field| field.role.clone()).unwrap_or_default() }
    }

    fn write(&mut self, line: &mut Line, marks: Marks, text: &str) {
        if self.fields.last().is_some_and(|field| field.is_written) {
            return;
        }
        self.has_text |= !text.trim().is_empty();
        match self.control.tick.take_if(|_| !text.is_empty()) {
            Some(tick) => {
                // The box is the control's first character, unless that begins a label.
                let label =
                    if text.trim().chars().count() > 1 && text.starts_with(char::is_alphanumeric) { 0 } else { 1 };
                line.push(self.role(), marks, &[tick].into_iter().chain(text.chars().skip(label)).collect::<String>());
            }
            None => line.push(self.role(), marks, text),
        }
    }

    fn spell(&mut self, font: SymbolFont, text: &str) -> String {
        let spelled = font.spell(text);
        self.notes.add(NoteKind::UnknownCharacter, spelled.matches(char::REPLACEMENT_CHARACTER).count());
        spelled
    }

    /// The result of a field within an instruction is part of that instruction.
    fn add_to_instruction(&mut self, text: &str) -> bool {
        let open = self.fields.iter_mut().rev().find_map(|field| field.instruction.as_mut());
        open.map(|instruction| instruction.push_str(text)).is_some()
    }

    fn begin_result(&mut self, line: &mut Line, marks: Marks) {
        let Some(mut field) = self.fields.pop() else { return };
        let meaning = field.instruction.take().map_or(Meaning::Result, |instruction| field::meaning(&instruction));
        self.notes.add(NoteKind::Equation, usize::from(matches!(meaning, Meaning::Equation(_))));
        match meaning {
            Meaning::Result => {}
            Meaning::Link(address) => field.role = Role::Link(address.into()),
            Meaning::Drawn(text) | Meaning::Equation(text) => {
                self.write(line, marks, &text);
                field.is_written = true;
            }
        }
        self.fields.push(field);
    }

    /// Reads an element whose children are a field's result.
    fn within(&mut self, field: Field, node: Node, line: &mut Line) -> Result<(), Error> {
        let depth = self.fields.len();
        self.fields.push(field);
        self.begin_result(line, Marks::default());
        self.inline(node, line)?;
        self.fields.truncate(depth);
        Ok(())
    }

    fn drawing(&mut self, drawing: Node, line: &mut Line) -> Result<(), Error> {
        if let Some(tick) = control::drawn_box(drawing) {
            // A shape that floats is anchored to its paragraph, and says nothing of which words it lies beside.
            let is_absolute = |node: Node| node.attr("style").is_some_and(|style| style.contains("position:absolute"));
            let floats = drawing.child("anchor").is_some() || drawing.children().any(is_absolute);
            self.notes.add(NoteKind::FloatingTickBox, usize::from(floats));
            self.write(
                line,
                Marks::default(),
                &if floats { format!("[{tick}, label uncertain] ") } else { tick.into() },
            );
            return Ok(());
        }
        let placeholder = xml::left_out(drawing, self.notes);
        match xml::click_address(drawing, &self.links) {
            Some(address) => line.push(Role::Plain, Marks::default(), &markdown::link(&placeholder, address)),
            None => line.push(self.role(), Marks::default(), &placeholder),
        }
        let outer = std::mem::take(&mut self.fields);
        self.text_boxes(drawing, &mut line.text_boxes)?;
        self.fields = outer;
        Ok(())
    }

    fn text_boxes(&mut self, node: Node, out: &mut String) -> Result<(), Error> {
        match node.name() {
            "txbxContent" => self.blocks(node, out),
            _ => node.children().try_for_each(|child| self.text_boxes(child, out)),
        }
    }
}
