//! Writes a number into a format's places. It is rounded as a decimal, so that 0.285 shows as 0.29.

use std::fmt::Write;
use std::iter::repeat_n;

use super::{Section, Token};

/// Excel keeps no more digits than this.
const PRECISION: usize = 15;

/// A number with no sign.
#[derive(Clone)]
struct Decimal {
    /// In ASCII, with no zero at either end.
    digits: Vec<u8>,
    /// How many digits stand before the point.
    point: i32,
}

impl Decimal {
    fn new(size: f64) -> Self {
        let mut written = String::with_capacity(24);
        let _ = write!(written, "{size:e}");
        let at = written.rfind('e').unwrap_or(written.len());
        let exponent = written.get(at + 1..).and_then(|exponent| exponent.parse::<i32>().ok()).unwrap_or(0);
        let mut digits = written.into_bytes();
        digits.truncate(at);
        if digits.len() > 1 {
            digits.remove(1);
        }
        let mut decimal = Self { digits, point: exponent + 1 };
        decimal.keep(PRECISION as i32);
        decimal
    }

    /// Rounds to this many leading digits, with halves going up.
    fn keep(&mut self, count: i32) {
        let up = usize::try_from(count).is_ok_and(|count| self.digits.get(count).is_some_and(|next| *next >= b'5'));
        self.digits.truncate(count.max(0) as usize);
        while self.digits.pop_if(|last| *last == if up { b'9' } else { b'0' }).is_some() {}
        match self.digits.last_mut() {
            Some(last) => *last += u8::from(up),
            None if up => (self.digits, self.point) = (vec![b'1'], self.point + 1),
            None => self.point = 0,
        }
    }

    /// The digits before the point and after it, with no zero at the outer ends.
    fn split(&self) -> (Vec<u8>, Vec<u8>) {
        let before = if self.digits.is_empty() { 0 } else { self.point.max(0) as usize };
        let (whole, part) = self.digits.split_at(before.min(self.digits.len()));
        let mut whole = whole.to_vec();
        whole.resize(before, b'0');
        let mut padded = vec![b'0'; if part.is_empty() { 0 } else { (-self.point).max(0) as usize }];
        padded.extend_from_slice(part);
        (whole, padded)
    }
}

/// All the digits that Excel keeps. What it shows depends on the column's width, and would round long ids.
pub fn general(number: f64) -> String {
    let plain = |number: f64| match number.abs() {
        0.0 => "0".to_owned(),
        1e-9..1e21 => number.to_string(),
        _ => format!("{number:E}"),
    };
    let shown = plain(number);
    if shown.len() <= PRECISION { shown } else { plain(format!("{number:.14e}").parse().unwrap_or(number)) }
}

pub fn write(section: &Section, size: f64) -> String {
    let tokens = section.tokens.as_slice();
    let exponent_at = tokens.iter().position(|token| matches!(token, Token::Exponent(..)));
    let (mantissa, exponent_tokens) = tokens.split_at(exponent_at.unwrap_or(tokens.len()));
    let (before, after) =
        mantissa.split_at(mantissa.iter().position(|token| *token == Token::Point).unwrap_or(mantissa.len()));
    let mut out = String::with_capacity(16);
    if places(tokens) == 0 {
        for token in tokens {
            match token {
                Token::General => out.push_str(&general(size * 10f64.powi(section.scale))),
                other => push_literal(&mut out, *other),
            }
        }
        return out;
    }

    let mut number = Decimal::new(size);
    number.point += section.scale;
    let mut exponent = 0;
    if exponent_at.is_some() && size != 0.0 {
        // With several places before the point the exponent is a multiple of their count, as engineers write it.
        let fit = |point: i32| match places(before) as i32 {
            0 => point,
            step => (point - 1).div_euclid(step) * step,
        };
        number.keep(number.point - fit(number.point) + places(after) as i32);
        exponent = fit(number.point);
        number.point -= exponent;
    }
    number.keep(number.point + places(after) as i32);
    let (whole, part) = number.split();
    push_whole(&mut out, before, &whole, section.grouped);
    let mut part = part.into_iter().map(char::from);
    for token in after {
        match token {
            Token::Place(place) => out.extend(part.next().or(padding(*place))),
            other => push_literal(&mut out, *other),
        }
    }
    if let [Token::Exponent(letter, shows_plus), rest @ ..] = exponent_tokens {
        out.push(*letter);
        // The sign goes with the digits, after any literal that stands before them.
        let (lead, rest) = rest.split_at(rest.iter().position(is_place).unwrap_or(0));
        lead.iter().for_each(|token| push_literal(&mut out, *token));
        out.extend(if exponent < 0 { Some('-') } else { shows_plus.then_some('+') });
        push_whole(&mut out, rest, exponent.unsigned_abs().to_string().as_bytes(), false);
    }
    out
}

pub fn is_place(token: &Token) -> bool {
    matches!(token, Token::Place(_))
}

pub fn places(tokens: &[Token]) -> usize {
    tokens.iter().filter(|token| is_place(token)).count()
}

/// What a place shows where the number has no digit.
fn padding(place: char) -> Option<char> {
    match place {
        '0' => Some('0'),
        '?' => Some(' '),
        _ => None,
    }
}

pub fn push_literal(out: &mut String, token: Token) {
    match token {
        Token::Literal(character) => out.push(character),
        Token::Point => out.push('.'),
        Token::Percent => out.push('%'),
        _ => {}
    }
}

/// Fills the places from the right. The first takes all the digits that are left over.
pub fn push_whole(out: &mut String, tokens: &[Token], digits: &[u8], grouped: bool) {
    // Positions count from 1 at the right.
    let push = |out: &mut String, position: usize, place: char| {
        let digit = digits.len().checked_sub(position).map(|index| char::from(digits[index]));
        let Some(shown) = digit.or(padding(place)) else { return };
        out.push(shown);
        if grouped && position > 1 && position % 3 == 1 {
            out.push(if shown == ' ' { ' ' } else { ',' });
        }
    };
    let mut left = places(tokens);
    let mut next = left.max(digits.len());
    for token in tokens {
        let Token::Place(place) = token else {
            push_literal(out, *token);
            continue;
        };
        (left..=next).rev().for_each(|position| push(out, position, *place));
        left -= 1;
        next = left;
    }
    (1..=next).rev().for_each(|position| push(out, position, '#'));
}

pub fn push_spaces(out: &mut String, count: usize) {
    out.extend(repeat_n(' ', count));
}
