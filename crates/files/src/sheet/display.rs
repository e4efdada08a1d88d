//! Excel's cell values as they display.

use calamine::Data;

use super::number_format::{Epoch, NumberFormat, general};
use crate::symbols::SymbolFont;

/// As much of a cell's style as changes what the cell says.
#[derive(Default)]
pub struct Style {
    format: Option<NumberFormat>,
    font: Font,
}

#[derive(Default, Clone, Copy)]
pub struct Font {
    pub symbols: Option<SymbolFont>,
    pub struck: bool,
}

impl Style {
    /// Takes the format's id, and its code where the file gives one.
    pub fn new(id: u32, code: Option<&str>, font: Font) -> Self {
        let code = regional(id).or(code).or(built_in(id));
        Self { format: code.filter(|code| !code.eq_ignore_ascii_case("general")).map(NumberFormat::parse), font }
    }
}

impl Font {
    pub fn spell(self, text: String) -> String {
        self.symbols.map(|symbols| symbols.spell(&text)).unwrap_or(text)
    }

    pub fn strike(self, text: String) -> String {
        if self.struck && !text.trim().is_empty() { format!("~~{}~~", text.trim()) } else { text }
    }
}

/// A workbook's styles, by index.
pub struct Styles {
    all: Vec<Style>,
    epoch: Epoch,
}

impl Styles {
    pub fn new(all: Vec<Style>, from_1904: bool) -> Self {
        Self { all, epoch: if from_1904 { Epoch::From1904 } else { Epoch::From1900 } }
    }

    pub fn display(&self, value: &Data, style: usize) -> String {
        let (format, font) = self.all.get(style).map(|style| (style.format.as_ref(), style.font)).unwrap_or_default();
        let number = |number: f64| {
            // A format may show nothing for a value, or have no way to show it.
            let shown = format.and_then(|format| format.show(number, self.epoch));
            shown.filter(|shown| !shown.trim().is_empty()).unwrap_or_else(|| general(number))
        };
        let shown = match value {
            Data::Int(whole) => number(*whole as f64),
            Data::Float(value) => number(*value),
            Data::DateTime(moment) => number(moment.as_f64()),
            Data::Bool(truth) => if *truth { "TRUE" } else { "FALSE" }.to_owned(),
            Data::String(text) => {
                let text = font.spell(text.clone());
                format.filter(|_| !text.is_empty()).and_then(|format| format.show_text(&text)).unwrap_or(text)
            }
            other => other.to_string(),
        };
        font.strike(shown)
    }
}

/// Built-in dates that follow the viewer's region are written in ISO order, which no reader can take the wrong way.
fn regional(id: u32) -> Option<&'static str> {
    match id {
        14 | 27..=31 | 36 | 50..=54 | 57 | 58 | 71..=74 | 81 => Some("yyyy-mm-dd"),
        22 | 77 => Some("yyyy-mm-dd hh:mm"),
        32..=35 | 55 | 56 | 75 | 76 => Some("hh:mm:ss"),
        _ => None,
    }
}

/// The formats that a file need not spell out. Those for money have no symbol here, as it depends on the region.
fn built_in(id: u32) -> Option<&'static str> {
    Some(match id {
        1 | 59 => "0",
        2 | 60 => "0.00",
        3 | 61 => "#,##0",
        4 | 62 => "#,##0.00",
        5 | 6 | 37 | 38 | 41 | 42 => "#,##0;(#,##0)",
        7 | 8 | 39 | 40 | 43 | 44 => "#,##0.00;(#,##0.00)",
        9 | 67 => "0%",
        10 | 68 => "0.00%",
        11 => "0.00E+00",
        12 | 69 => "# ?/?",
        13 | 70 => "# ??/??",
        15 => "d-mmm-yy",
        16 => "d-mmm",
        17 => "mmm-yy",
        18 => "h:mm AM/PM",
        19 => "h:mm:ss AM/PM",
        20 => "h:mm",
        21 => "h:mm:ss",
        45 | 78 => "mm:ss",
        46 | 79 => "[h]:mm:ss",
        47 | 80 => "mm:ss.0",
        48 => "##0.0E+0",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn shown(id: u32, code: Option<&str>, value: Data) -> String {
        Styles::new(vec![Style::new(id, code, Font::default())], false).display(&value, 0).trim().to_owned()
    }

    #[track_caller]
    fn assert_shows(cases: &[(&str, f64, &str)]) {
        for (code, number, expected) in cases {
            assert_eq!(shown(164, Some(code), Data::Float(*number)), *expected, "{number} as {code}");
        }
    }

    #[test]
    fn numbers_round_scale_and_group_as_in_excel() {
        assert_shows(&[
            ("0.00", 0.285, "0.29"),
            ("0.00", 9.999, "10.00"),
            ("0.00", 0.005, "0.01"),
            ("0.000", 0.000_04, "0.000"),
            ("$#,##0.00", -0.001, "$0.00"),
            ("0", 999_999_999_999_999.0, "999999999999999"),
            (r#"#,##0.0,," M""#, 1_234_550_000.0, "1,234.6 M"),
            ("0.0%", 0.0145, "1.5%"),
            (".00", 12.5, "12.50"),
            ("000-00-0000", 12_345_678.0, "012-34-5678"),
            ("#,##0.00 [$€-407]", -5.0, "-5.00 €"),
            (r#"_($* #,##0_);_($* (#,##0);_($* "-"??_)"#, -1200.0, "$ (1,200)"),
            ("0.00E+00", 99_999.0, "1.00E+05"),
            ("##0.0E+0", 0.012_34, "12.3E-3"),
            ("# ?/8", 2.99, "3"),
            ("# ??/??", 5.3125, "5  5/16"),
            ("?/100", 0.25, "25/100"),
            (r#"General" kg""#, -2.5, "-2.5 kg"),
            ("@", 7.0, "7"),
            (";;;", 42.0, "42 (hidden)"),
            (r#"[>=1000000]0.0,,"M";[>=1000]0.0,"K";0"#, -1500.0, "-1500"),
        ]);
        assert_eq!(shown(10, None, Data::Float(-0.125)), "-12.50%");
        assert_eq!(shown(0, None, Data::Float(0.1 + 0.2)), "0.3");
        assert_eq!(shown(164, Some(r#""No. "@"#), Data::String("7a".into())), "No. 7a");
    }

    #[test]
    fn what_only_a_colour_says_is_said_in_text() {
        assert_shows(&[
            ("$#,##0.00;[Red]$#,##0.00", -1200.0, "-$1,200.00"),
            ("[Green]0%;0%", -0.5, "-50%"),
            ("[Color10][<0]0.0;0.0", -2.0, "-2.0"),
            ("[h]:mm;[Red][h]:mm", -0.5, "-12:00"),
            ("0;0", -3.0, "-3"),
            ("0;[Red]-0", -3.0, "-3"),
            ("0_);[Red](0)", -3.0, "(3)"),
            (r#"0;[Red]0" CR""#, -3.0, "3 CR"),
            ("[Blue]0;[Red]0", 3.0, "3"),
            ("[Red][<=100]0;[Blue][>100]0", 80.0, "80 (red)"),
            ("[Red][<=100]0;[Blue][>100]0", -80.0, "-80 (red)"),
        ]);
    }

    #[test]
    fn times_round_before_they_are_split() {
        assert_shows(&[
            ("yyyy-mm-dd hh:mm:ss", 45_351.999_999_99, "2024-03-01 00:00:00"),
            ("mm:ss.0", 59.97 / 86_400.0, "01:00.0"),
            ("mm:ss.0", 59.94 / 86_400.0, "00:59.9"),
            ("dddd, mmmm d, yyyy h:mm AM/PM", 45_351.5, "Thursday, February 29, 2024 12:00 PM"),
            ("dd.mm.yyyy", 45_351.0, "29.02.2024"),
            ("[mm]:ss", -1.5, "-2160:00"),
            ("d mmm yyyy", -5.0, "-5"),
        ]);
        assert_eq!(shown(14, Some("mm-dd-yy"), Data::Float(45_293.0)), "2024-01-02");
        let from_1904 = Styles::new(vec![Style::new(14, None, Font::default())], true);
        assert_eq!(from_1904.display(&Data::Int(1), 0), "1904-01-02");
    }

    #[test]
    fn any_code_shows_any_number() {
        let pieces: Vec<_> =
            r#"0 # ? . , % E+ / 7 ; " \ _ * [ ] [h] [<0] [Red] @ General m d s A/P é"#.split(' ').collect();
        let numbers = [0.0, -0.4, 1.0, 59.999, 1e-300, -1e15, f64::MAX, f64::NAN];
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..5000 {
            let code: String =
                (0..random.random_range(0..10)).filter_map(|_| pieces.choose(&mut random).copied()).collect();
            let number = numbers[random.random_range(0..numbers.len())];
            assert!(!shown(164, Some(&code), Data::Float(number)).is_empty(), "{number} as {code}");
        }
    }
}
