//! Fonts that draw symbols in place of letters: in Wingdings `þ` is a ticked box, and in Symbol `m` is `μ`.

pub const EMPTY_BOX: char = '☐';
pub const TICKED_BOX: char = '☒';

/// Symbol's codes from the space to the tilde, and from A0 to FE.
const SYMBOL_LOW: &str =
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼";
const SYMBOL_HIGH: &str =
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪\u{FFFD}⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SymbolFont {
    Symbol,
    Wingdings,
    Wingdings2,
    Webdings,
    Marlett,
    /// One whose symbols are not known here.
    Other,
}

impl SymbolFont {
    /// Takes a name as Office gives it, or as a PDF does: `ABCDEE+Wingdings-Regular`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.rsplit('+').next()?;
        let rest =
            |family: &str| name.split_at_checked(family.len()).filter(|(start, _)| start.eq_ignore_ascii_case(family));
        if let Some((_, rest)) = rest("wingdings") {
            return Some(match rest.trim_start_matches([' ', '-', '_']).chars().next() {
                Some('2') => Self::Wingdings2,
                Some('3') => Self::Other,
                _ => Self::Wingdings,
            });
        }
        let is_symbol =
            rest("symbol").is_some_and(|(_, rest)| matches!(rest, "" | "MT") || rest.starts_with([',', '-']));
        (is_symbol.then_some(Self::Symbol))
            .or_else(|| rest("webdings").map(|_| Self::Webdings))
            .or_else(|| rest("marlett").map(|_| Self::Marlett))
    }

    /// What the font draws for a character, or U+FFFD. Office stores the codes as they are, or moved up by F000.
    pub fn draws(self, character: char) -> char {
        let code = match u32::from(character) {
            code @ (0x21..=0xFF | 0xF020..=0xF0FF) if character != '\u{A0}' => code as u8,
            _ => return character,
        };
        let nth = |symbols: &str, first: u8| symbols.chars().nth(usize::from(code - first));
        let drawn = match (self, code) {
            (_, b' ') => Some(' '),
            (Self::Symbol, ..0x80) => nth(SYMBOL_LOW, 0x20),
            (Self::Symbol, 0xA0..) => nth(SYMBOL_HIGH, 0xA0),
            (Self::Wingdings, 0x6F..=0x72 | 0xA8) | (Self::Wingdings2, 0x2A | 0x30 | 0x35 | 0xA3) => Some(EMPTY_BOX),
            (Self::Wingdings, 0x78) => Some(TICKED_BOX),
            (Self::Wingdings, 0x28..=0x2B) => nth("☎✆✉✉", 0x28),
            (Self::Wingdings, 0x43..=0x4C) => nth("👍👎☜☞☝☟✋☺😐☹", 0x43),
            (Self::Wingdings, 0x6C..=0x6E) => nth("●○■", 0x6C),
            (Self::Wingdings, 0x73..=0x77) => nth("◆◆◆•◆", 0x73),
            (Self::Wingdings, 0x80..=0x95) => nth("⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿", 0x80),
            (Self::Wingdings, 0x9E..=0xA7) => nth("·••○○○◉◎○•", 0x9E),
            (Self::Wingdings, 0xAB) => Some('★'),
            (Self::Wingdings, 0xD8) => Some('•'),
            (Self::Wingdings, 0xDF..=0xF2) => nth("←→↑↓↖↗↙↘←→↑↓↖↗↙↘⇦⇨⇧⇩", 0xDF),
            (Self::Wingdings, 0xFB..) => nth("✗✓☒☑", 0xFB),
            (Self::Wingdings2, 0x4F..=0x56) => nth("✗✓☒☑☒☒⊗⊗", 0x4F),
            (Self::Wingdings2, 0x69..=0x7E) => nth("⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿", 0x69),
            (Self::Wingdings2, 0x95..=0xA2) => nth("•••●○○○◉◉◉▪▪■■", 0x95),
            (Self::Webdings | Self::Marlett, b'a') | (Self::Marlett, b'b') => Some('✓'),
            (Self::Webdings | Self::Marlett, b'r') => Some('✗'),
            (Self::Webdings, b'c') => Some(EMPTY_BOX),
            (Self::Webdings | Self::Marlett, b'g') => Some('■'),
            (Self::Webdings | Self::Marlett, b'n') => Some('●'),
            _ => None,
        };
        drawn.unwrap_or(char::REPLACEMENT_CHARACTER)
    }

    pub fn spell(self, text: &str) -> String {
        text.chars().map(|character| self.draws(character)).collect()
    }
}

pub fn tick_box(ticked: bool) -> char {
    if ticked { TICKED_BOX } else { EMPTY_BOX }
}

pub fn is_empty_box(character: char) -> bool {
    matches!(character, EMPTY_BOX | '□' | '❏' | '❐' | '❑' | '❒' | '◻')
}

pub fn is_box(character: char) -> bool {
    is_empty_box(character) || matches!(character, TICKED_BOX | '☑')
}

/// The tick box that a list's bullet is, if it is one.
pub fn box_in(bullet: &str, font: Option<&str>) -> Option<char> {
    let bullet = bullet.chars().next()?;
    Some(font.and_then(SymbolFont::named).map_or(bullet, |font| font.draws(bullet))).filter(|drawn| is_box(*drawn))
}

/// What people put in a box to tick it.
pub fn is_tick(character: char) -> bool {
    matches!(character, 'X' | 'x' | '×' | '√' | '✓'..='✘' | '•' | '●' | '■' | '◆' | '★' | TICKED_BOX | '☑')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_font_draws_its_own_symbols() {
        let spell = |font, text| SymbolFont::named(font).map(|font| font.spell(text));
        assert_eq!(spell("ABCDEE+Wingdings-Regular", "þ\u{F0A8} ü!").as_deref(), Some("☑☐ ✓\u{FFFD}"));
        assert_eq!(spell("Wingdings 2", "R£").as_deref(), Some("☑☐"));
        assert_eq!(spell("SymbolMT", "5 m ³ Wþ~").as_deref(), Some("5 μ ≥ Ω⎭∼"));
        assert_eq!(spell("Segoe UI Symbol", "m").or(spell("Symbola", "m")), None);
    }
}
