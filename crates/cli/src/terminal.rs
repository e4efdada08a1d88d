//! What the commands print. Results go to standard output, and progress and errors to standard error.

use std::io::{self, Write};

use clap::Args;
use serde_json::Value;

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON, for programs
    #[arg(long, global = true)]
    pub json: bool,
}

impl Format {
    /// Prints `value` as JSON, or else what `for_people` makes of it.
    pub fn show(self, value: &Value, for_people: impl FnOnce() -> String) -> io::Result<()> {
        if self.json { print_json(value) } else { say(for_people()) }
    }
}

/// Prints a line of a result.
pub fn say(text: impl AsRef<str>) -> io::Result<()> {
    print(&(harmless(text.as_ref()) + "\n"))
}

/// Prints a line beside the result.
pub fn remark(text: impl AsRef<str>) {
    _ = writeln!(io::stderr(), "{}", harmless(text.as_ref()));
}

pub fn print_json(value: &Value) -> io::Result<()> {
    // JSON may leave DEL and the C1 controls unescaped, and terminals obey some of them.
    let mut text = String::new();
    for c in format!("{value:#}\n").chars() {
        if c.is_control() && c != '\n' { text += &format!("\\u{:04x}", c as u32) } else { text.push(c) }
    }
    print(&text)
}

/// Prints `text` as it is. A reader that has left, as `head` does, is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Text from a model or a tool, without anything that a terminal would obey.
pub fn harmless(text: &str) -> String {
    // Line by line, so that a sequence left open cannot swallow the lines that follow.
    let lines = text.split('\n').map(|line| {
        let visible = anstream::adapter::strip_str(line).flat_map(str::chars);
        visible.filter(|c| !c.is_control() || *c == '\t').collect::<String>()
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// For a field that must not pass itself off as further lines of a report.
pub fn one_line(text: &str) -> String {
    harmless(text).replace(['\n', '\t'], " ")
}

pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let cells = rows.into_iter().map(|row| row.map(|cell| one_line(&cell)));
    let rows: Vec<_> = [headings.map(str::to_owned)].into_iter().chain(cells).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let padded: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        padded.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_go_and_text_stays() {
        let hostile = "a\x1b[2J\x1b]0;title\x07b\r\x08\u{9b}é\t日本\x1b]8;;open\nnext";
        assert_eq!(harmless(hostile), "abé\t日本\nnext");
    }
}
