//! Excel's cell values as they display.

use calamine::Data;
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

const SECONDS_A_DAY: f64 = 86_400.0;
const NONZERO_DIGITS: [char; 9] = ['1', '2', '3', '4', '5', '6', '7', '8', '9'];

/// A workbook's number formats, by style index.
pub struct Formats {
    by_style: Vec<Option<Style>>,
    options: FormatOptions,
}

struct Style {
    format: NumberFormat,
    /// For a time: into how many steps its last digit divides a day.
    ticks_a_day: Option<f64>,
}

impl Style {
    fn parse(code: &str) -> Option<Self> {
        let format = NumberFormat::parse(code).ok()?;
        let decimals = code.split_once(".0").map_or(0, |(_, rest)| 1 + rest.bytes().take_while(|b| *b == b'0').count());
        let is_time = format.is_date_format() && (code.contains(':') || decimals > 0);
        Some(Self { ticks_a_day: is_time.then(|| SECONDS_A_DAY * 10f64.powi(decimals.min(3) as i32)), format })
    }

    /// Mends the library's rounding, which differs from Excel's in three ways.
    fn show(&self, number: f64, options: &FormatOptions) -> Option<String> {
        let rounded = if let Some(ticks) = self.ticks_a_day {
            // Its rounding does not carry: a moment before midnight would show as 00:00 of the day that is ending.
            (number * ticks).round() / ticks
        } else if number.fract() != 0.0 && number.abs() < 1e12 {
            // 0.285 is stored as a hair less, yet shows as 0.29.
            number.abs().next_up().next_up().copysign(number)
        } else {
            number
        };
        let shown = self.format.try_format(rounded, options).ok()?;
        // What rounds to nothing has no sign.
        let unsigned = shown.strip_prefix('-').filter(|rest| rest.contains('0') && !rest.contains(NONZERO_DIGITS));
        Some(unsigned.unwrap_or(&shown).to_owned())
    }
}

impl Formats {
    /// Takes each style's format id, and its code where the file gives one.
    pub fn new<'a>(styles: impl Iterator<Item = (u32, Option<&'a str>)>, from_1904: bool) -> Self {
        let parse = |(id, code): (u32, Option<&str>)| {
            let code = regional(id).or(code).or(ssfmt::format_code_from_id(id));
            Style::parse(code.filter(|code| !code.eq_ignore_ascii_case("general") && *code != "@")?)
        };
        let date_system = if from_1904 { DateSystem::Date1904 } else { DateSystem::Date1900 };
        Self { by_style: styles.map(parse).collect(), options: FormatOptions { date_system, ..Default::default() } }
    }

    pub fn display(&self, value: &Data, style: usize) -> String {
        let number = match value {
            Data::Int(number) => *number as f64,
            Data::Float(number) => *number,
            Data::DateTime(moment) => moment.as_f64(),
            Data::Bool(truth) => return if *truth { "TRUE" } else { "FALSE" }.to_owned(),
            other => return other.to_string(),
        };
        let style = self.by_style.get(style).and_then(Option::as_ref);
        // A format may hide its value, or have no way to show it.
        let shown = style.and_then(|style| style.show(number, &self.options));
        shown.filter(|shown| !shown.trim().is_empty()).unwrap_or_else(|| general(number))
    }
}

/// Built-in dates that follow the viewer's region are written in ISO order, which no reader can take the wrong way.
fn regional(id: u32) -> Option<&'static str> {
    match id {
        14 | 27..=31 | 36 | 50..=54 | 57 | 58 => Some("yyyy-mm-dd"),
        22 => Some("yyyy-mm-dd hh:mm"),
        32..=35 | 55 | 56 => Some("hh:mm:ss"),
        _ => None,
    }
}

/// The 15 digits that Excel keeps. What it shows depends on the column's width, and would round long ids.
fn general(number: f64) -> String {
    let rounded = format!("{number:.14e}").parse().unwrap_or(number);
    if rounded == 0.0 || (1e-9..1e21).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:E}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_round_as_they_do_in_a_spreadsheet() {
        let cases = [
            (164, Some("0.00"), 0.285, "0.29"),
            (164, Some("$#,##0.00"), -0.001, "$0.00"),
            (164, Some("0"), 999_999_999_999_999.0, "999999999999999"),
            (164, Some("yyyy-mm-dd hh:mm:ss"), 45_351.999_999_99, "2024-03-01 00:00:00"),
            (164, Some("mm:ss.0"), 59.97 / SECONDS_A_DAY, "01:00.0"),
            (164, Some("mm:ss.0"), 59.94 / SECONDS_A_DAY, "00:59.9"),
            (164, Some("h:mm:ss.00"), 45_351.0 + 3599.998 / SECONDS_A_DAY, "1:00:00.00"),
            (14, Some("mm-dd-yy"), 45_293.0, "2024-01-02"),
            (10, None, -0.125, "-12.50%"),
            (0, None, 0.1 + 0.2, "0.3"),
        ];
        for (id, code, number, shown) in cases {
            assert_eq!(Formats::new([(id, code)].into_iter(), false).display(&Data::Float(number), 0), shown);
        }
        assert_eq!(Formats::new([(14, None)].into_iter(), true).display(&Data::Int(1), 0), "1904-01-02");
    }
}
