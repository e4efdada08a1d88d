//! Fields. Each has an instruction, such as `HYPERLINK "…"`, and most have a saved result, which is what Word shows.

use roxmltree::Node;

use crate::markdown;
use crate::office::xml::Element;
use crate::symbols::{SymbolFont, TICKED_BOX, is_empty_box, is_tick, tick_box};

pub enum Meaning {
    /// The saved result says it all.
    Result,
    /// The saved result is a link to this address.
    Link(String),
    /// Word draws this, and saves no result.
    Drawn(String),
    Equation(String),
}

pub fn meaning(instruction: &str) -> Meaning {
    let (name, rest) = first_word(instruction);
    match name.to_ascii_uppercase().as_str() {
        "HYPERLINK" => {
            let words = words(rest);
            let is_argument = |at: &usize| {
                !is_switch(&words[*at])
                    && !matches!(at.checked_sub(1).map(|at| &*words[at]), Some(r"\l" | r"\o" | r"\t" | r"\*"))
            };
            // With no address, the link leads to a place in this document.
            let target = (0..words.len()).find(is_argument).map(|at| &*words[at]).filter(|target| !target.is_empty());
            target
                .map_or(Meaning::Result, |target| Meaning::Link(markdown::address(Some(target), switch(&words, r"\l"))))
        }
        "SYMBOL" => Meaning::Drawn(symbol(&words(rest)).unwrap_or(char::REPLACEMENT_CHARACTER).into()),
        "MACROBUTTON" | "GOTOBUTTON" => Meaning::Drawn(first_word(rest).1.trim().to_owned()),
        // A tick set over a box.
        "EQ" if rest.contains(is_empty_box) && rest.contains(is_tick) => Meaning::Drawn(TICKED_BOX.into()),
        "EQ" => Meaning::Equation(rest.trim().to_owned()),
        _ => Meaning::Result,
    }
}

/// The answer in a tick box or drop-down, given the mark that begins its field.
pub fn answer(begin: Node) -> Option<String> {
    let data = begin.child("ffData")?;
    if let Some(state) = data.child("checkBox") {
        return Some(
            tick_box(state.is_on(if state.child("checked").is_some() { "checked" } else { "default" })).into(),
        );
    }
    let list = data.child("ddList")?;
    let chosen = list.child("result").or_else(|| list.child("default")).and_then(|choice| choice.number("val"));
    Some(list.children_named("listEntry").nth(chosen.unwrap_or(0))?.attr("val")?.to_owned())
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find([' ', '"', '\\']).unwrap_or(text.len()))
}

fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for (index, stretch) in text.split('"').enumerate() {
        if index % 2 == 1 {
            words.push(stretch.replace(r"\\", r"\"));
        } else {
            words.extend(stretch.split_whitespace().map(str::to_owned));
        }
    }
    words
}

fn is_switch(word: &str) -> bool {
    word.len() == 2 && word.starts_with('\\')
}

fn switch<'a>(words: &'a [String], name: &str) -> Option<&'a str> {
    Some(words.iter().skip_while(|word| *word != name).nth(1)?)
}

fn symbol(words: &[String]) -> Option<char> {
    let code = words.first()?;
    let code = code.strip_prefix("0x").map_or_else(|| code.parse(), |hex| u32::from_str_radix(hex, 16));
    let character = char::from_u32(code.ok()?)?;
    Some(switch(words, r"\f").and_then(SymbolFont::named).map_or(character, |font| font.draws(character)))
}
