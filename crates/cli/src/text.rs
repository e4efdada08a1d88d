//! The text of a user's file, and faults in it.

use std::fmt::Display;

use crate::Fatal;

/// UTF-8, or what a byte-order mark says. `file` names it in the error.
pub fn decode(file: impl Display, bytes: &[u8]) -> Result<String, Fatal> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    match text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_damaged) {
        Some(offset) => Err(fault(file, &text, offset, "this is not UTF-8. Save the file as UTF-8")),
        None => Ok(text.into_owned()),
    }
}

pub fn fault(file: impl Display, text: &str, offset: usize, problem: impl Display) -> Fatal {
    let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    format!("{file}, line {line}: {problem}").into()
}
