//! Excel's number formats, such as `#,##0.00;[Red](#,##0.00)`.
//!
//! A format has up to four sections, of which the value picks one. The section writes it as `digits`, as a `fraction`
//! or as a `date`.

mod date;
mod digits;
mod fraction;
mod parse;

use std::cmp::Ordering;
use std::collections::BTreeSet;

pub use self::date::Epoch;
pub use self::digits::general;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Token {
    Literal(char),
    /// `0`, `#` or `?`, which differ in what they show where there is no digit.
    Place(char),
    Point,
    Percent,
    /// The letter, and whether a positive exponent shows its sign.
    Exponent(char, bool),
    General,
    Text,
    /// A part of a date or time, and how many times its letter is repeated.
    Date(Unit, usize),
    Elapsed(Unit, usize),
    /// `AM/PM` or `A/P`, as written before noon and after.
    Meridiem(&'static str, &'static str),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Unit {
    Year,
    BuddhistYear,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

#[derive(Debug, Clone, Copy)]
struct Condition {
    accepts: &'static [Ordering],
    limit: f64,
}

impl Condition {
    fn holds(self, number: f64) -> bool {
        number.partial_cmp(&self.limit).is_some_and(|order| self.accepts.contains(&order))
    }
}

#[derive(Debug, Default)]
struct Section {
    tokens: Vec<Token>,
    condition: Option<Condition>,
    colour: Option<String>,
    /// Whether thousands are set apart.
    grouped: bool,
    /// The power of ten by which the number is scaled.
    scale: i32,
    /// A section that only negative numbers reach shows their sign in its own way, or not at all.
    unsigned: bool,
    /// What sets its numbers apart from others that read the same.
    unsaid: Option<Unsaid>,
}

#[derive(Debug, Clone, PartialEq)]
enum Unsaid {
    Sign,
    /// The name of the colour that a condition gives.
    Colour(String),
}

impl Section {
    fn write(&self, size: f64, epoch: Epoch) -> Option<String> {
        if self.is_date() {
            return date::write(&self.tokens, size, epoch);
        }
        Some(fraction::write(&self.tokens, size).unwrap_or_else(|| digits::write(self, size)))
    }

    fn is_date(&self) -> bool {
        self.tokens.iter().any(|token| matches!(token, Token::Date(..) | Token::Elapsed(..)))
    }

    fn literals(&self) -> BTreeSet<char> {
        let visible = |token: &Token| match token {
            Token::Literal(character) if !character.is_whitespace() => Some(*character),
            _ => None,
        };
        self.tokens.iter().filter_map(visible).collect()
    }
}

#[derive(Debug)]
pub struct NumberFormat {
    sections: Vec<Section>,
    text: Option<Section>,
}

impl NumberFormat {
    pub fn parse(code: &str) -> Self {
        let mut sections = parse::sections(code);
        sections.truncate(4);
        let has_text = sections.len() == 4 || sections.last().is_some_and(|last| last.tokens.contains(&Token::Text));
        let text = sections.pop_if(|_| has_text);
        let implied: &[&[Ordering]] = match sections.len() {
            2 => &[&[Ordering::Greater, Ordering::Equal]],
            3 => &[&[Ordering::Greater], &[Ordering::Less]],
            _ => &[],
        };
        for (section, accepts) in sections.iter_mut().zip(implied) {
            section.condition.get_or_insert(Condition { accepts, limit: 0.0 });
        }
        let mut format = Self { sections, text };
        format.settle_signs();
        format
    }

    /// Works out which sections drop the minus sign, and which read the same as another.
    fn settle_signs(&mut self) {
        let limits = self.sections.iter().filter_map(|section| Some(section.condition?.limit)).chain([0.0]);
        let probes = limits.flat_map(|limit| [limit.next_down(), limit, limit.next_up()]);
        let positive: Vec<usize> = probes.filter(|probe| *probe > 0.0).filter_map(|probe| self.pick(probe)).collect();
        for index in 0..self.sections.len() {
            let section = &self.sections[index];
            let unsigned = !positive.contains(&index);
            let others = positive.iter().filter(|other| **other != index).map(|other| &self.sections[*other]);
            let mut alike = others.filter(|other| section.literals().is_subset(&other.literals()));
            let unsaid = if unsigned {
                alike.next().map(|_| Unsaid::Sign)
            } else {
                alike.find(|other| other.colour != section.colour).and(section.colour.clone()).map(Unsaid::Colour)
            };
            (self.sections[index].unsigned, self.sections[index].unsaid) = (unsigned, unsaid);
        }
    }

    fn pick(&self, number: f64) -> Option<usize> {
        self.sections.iter().position(|section| section.condition.is_none_or(|condition| condition.holds(number)))
    }

    /// The number as Excel shows it, with a sign that is shown only by colour, or not at all. `None` where Excel has no way to show it.
    pub fn show(&self, number: f64, epoch: Epoch) -> Option<String> {
        let section = &self.sections[self.pick(number).filter(|_| number.is_finite())?];
        if section.tokens.is_empty() && number != 0.0 {
            return Some(format!("{} (hidden)", general(number)));
        }
        let signed = number < 0.0 && !section.unsigned;
        if signed && !date::may_be_negative(&section.tokens, epoch) {
            return None;
        }
        let mut shown = section.write(number.abs(), epoch)?;
        if signed && !is_zero(&shown) {
            shown.insert(0, '-');
        }
        Some(self.with_colour_in_words(number, shown))
    }

    pub fn with_colour_in_words(&self, number: f64, shown: String) -> String {
        match self.pick(number).and_then(|index| self.sections[index].unsaid.as_ref()) {
            Some(Unsaid::Sign) if number < 0.0 && !is_zero(&shown) => format!("-{}", shown.trim_start()),
            Some(Unsaid::Colour(colour)) => format!("{} ({colour})", shown.trim_end()),
            _ => shown,
        }
    }

    /// Text within the words that the format puts around it.
    pub fn show_text(&self, text: &str) -> Option<String> {
        let mut shown = String::new();
        for token in &self.text.as_ref().filter(|section| section.tokens.contains(&Token::Text))?.tokens {
            match token {
                Token::Text => shown.push_str(text),
                Token::Literal(character) => shown.push(*character),
                _ => {}
            }
        }
        Some(shown)
    }
}

/// What rounds to nothing has no sign.
fn is_zero(shown: &str) -> bool {
    !shown.contains(|character| matches!(character, '1'..='9'))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use calamine::{Data, Reader, Xlsx, open_workbook};

    use super::*;

    /// Each row of Apache POI's workbooks has what Excel showed, the format, and the value.
    #[test]
    fn formats_give_what_excel_gave() {
        let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
        if !shared.exists() {
            return eprintln!("skipped: there is no ../shared");
        }
        let mut checked = 0;
        for name in ["NumberFormat", "FormatChoice", "ElapsedFormat", "DateFormat"] {
            let mut book: Xlsx<_> =
                open_workbook(shared.join(format!("samples/documents/poi-{name}Tests.xlsx"))).unwrap();
            for row in book.worksheet_range("Tests").unwrap().rows() {
                let number = match &row[2] {
                    Data::Float(number) => *number,
                    Data::DateTime(moment) => moment.as_f64(),
                    _ => continue,
                };
                let shown = NumberFormat::parse(&row[1].to_string()).show(number, Epoch::From1904);
                assert_eq!(shown.unwrap_or_else(|| general(number)), row[0].to_string(), "{number} as {}", row[1]);
                checked += 1;
            }
        }
        assert_eq!(checked, 444);
    }
}
