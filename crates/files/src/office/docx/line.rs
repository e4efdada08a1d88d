//! A paragraph's text. Word splits runs at will, even inside a word, so like ones are joined before marking.

use std::rc::Rc;

use roxmltree::Node;

use crate::markdown;
use crate::office::xml::Element;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Marks {
    bold: bool,
    italic: bool,
    struck: bool,
    raised: bool,
}

impl Marks {
    pub fn of(style: Node) -> Self {
        Self {
            bold: style.is_on("b"),
            italic: style.is_on("i"),
            struck: style.is_on("strike") || style.is_on("dstrike"),
            raised: style.property("vertAlign") == Some("superscript"),
        }
    }
}

/// What a stretch of runs is, beyond its text.
#[derive(Clone, Default, PartialEq)]
pub enum Role {
    #[default]
    Plain,
    Link(Rc<str>),
    /// The prompt of a content control that nobody filled in.
    Prompt,
}

#[derive(Default)]
pub struct Line {
    runs: Vec<(Role, Marks, String)>,
    pub text_boxes: String,
}

impl Line {
    pub fn push(&mut self, role: Role, marks: Marks, text: &str) {
        match self.runs.last_mut() {
            Some((last_role, last_marks, run)) if *last_role == role && *last_marks == marks => run.push_str(text),
            _ if text.is_empty() => {}
            _ => self.runs.push((role, marks, text.to_owned())),
        }
    }

    pub fn text(&self) -> String {
        let mut out = String::new();
        for stretch in self.runs.chunk_by(|a, b| a.0 == b.0) {
            let start = out.len();
            for (_, marks, run) in stretch {
                let (before, core, after) = markdown::trimmed(run);
                let pairs = [(marks.struck, "~~"), (marks.bold, "**"), (marks.italic, "*")];
                let signs = pairs.iter().filter(|(on, _)| *on && !core.is_empty()).map(|(_, sign)| *sign);
                out.extend([before, if marks.raised && !core.is_empty() { "^" } else { "" }]);
                out.extend(signs.clone().chain([core]).chain(signs.rev()).chain([after]));
            }
            let wrapped = match &stretch[0].0 {
                Role::Plain => continue,
                Role::Link(address) => markdown::link(&out[start..], address),
                Role::Prompt if out[start..].trim().is_empty() => "[placeholder]".to_owned(),
                Role::Prompt => format!("[placeholder: {}]", out[start..].trim()),
            };
            out.replace_range(start.., &wrapped);
        }
        out
    }
}
