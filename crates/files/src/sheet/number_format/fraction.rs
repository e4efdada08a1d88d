//! Formats such as `# ??/??` and `# ?/8`.

use super::Token;
use super::digits::{is_place, places, push_literal, push_spaces, push_whole};

/// Beyond this a double has no fraction to show.
const MAX_SIZE: f64 = 1e15;

/// `None` if the format is not a fraction.
pub fn write(tokens: &[Token], size: f64) -> Option<String> {
    let slash = tokens.iter().position(|token| *token == Token::Literal('/'))?;
    let is_digit = |token: &Token| matches!(token, Token::Place(_) | Token::Literal('1'..='9'));
    let top_end = tokens[..slash].iter().rposition(is_place)? + 1;
    let top_start = tokens[..top_end].iter().rposition(|token| !is_place(token)).map_or(0, |at| at + 1);
    let bottom_start = slash + tokens[slash..].iter().position(is_digit)?;
    let bottom_end = bottom_start + tokens[bottom_start..].iter().take_while(|token| is_digit(token)).count();
    if tokens[..slash].contains(&Token::Point) || size >= MAX_SIZE {
        return None;
    }
    let whole_end = tokens[..top_start].iter().rposition(is_place).map_or(top_start, |at| at + 1);
    let (whole_tokens, between) = (&tokens[..whole_end], &tokens[whole_end..top_start]);
    let (top, bottom) = (&tokens[top_start..top_end], &tokens[bottom_start..bottom_end]);

    let fixed = fixed_denominator(bottom);
    let (mut numerator, denominator) = match fixed {
        Some(denominator) => ((size.fract() * denominator).round(), denominator),
        None => nearest(size.fract(), 10f64.powi(bottom.len().min(7) as i32) - 1.0),
    };
    let mut whole = size.trunc() + (numerator / denominator).floor();
    numerator %= denominator;
    let mixed = places(whole_tokens) > 0;
    if !mixed {
        (whole, numerator) = (0.0, numerator + whole * denominator);
    }

    let has = |tokens: &[Token], place| tokens.contains(&Token::Place(place));
    let whole_only = mixed && numerator == 0.0 && !has(top, '0');
    let shows_whole = whole > 0.0 || whole_only || has(whole_tokens, '0') || (size == 0.0 && has(whole_tokens, '?'));
    let mut out = String::new();
    push_whole(&mut out, whole_tokens, if shows_whole { whole.to_string() } else { String::new() }.as_bytes(), false);
    if whole_only {
        push_spaces(&mut out, if has(tokens, '?') { bottom_end - whole_end } else { 0 });
    } else {
        if shows_whole {
            between.iter().for_each(|token| push_literal(&mut out, *token));
        } else if has(whole_tokens, '?') || has(top, '?') {
            push_spaces(&mut out, between.len());
        }
        push_whole(&mut out, top, numerator.to_string().as_bytes(), false);
        tokens[top_end..bottom_start].iter().for_each(|token| push_literal(&mut out, *token));
        let digits = denominator.to_string();
        if fixed.is_none() && has(bottom, '0') {
            push_whole(&mut out, bottom, digits.as_bytes(), false);
        } else {
            out.push_str(&digits);
            push_spaces(&mut out, if has(bottom, '?') { bottom.len().saturating_sub(digits.len()) } else { 0 });
        }
    }
    tokens[bottom_end..].iter().for_each(|token| push_literal(&mut out, *token));
    Some(out)
}

fn fixed_denominator(tokens: &[Token]) -> Option<f64> {
    let digit = |token: &Token| match token {
        Token::Literal(digit) | Token::Place(digit) => Some(*digit),
        _ => None,
    };
    tokens.iter().filter_map(digit).collect::<String>().parse().ok().filter(|number| (1.0..MAX_SIZE).contains(number))
}

/// The last step of the continued fraction whose denominator is within the limit, which is the one Excel takes.
fn nearest(part: f64, limit: f64) -> (f64, f64) {
    let (mut earlier, mut last) = ((1.0, 0.0), (0.0, 1.0));
    let mut rest = part;
    while rest > 1e-9 {
        let inverse = rest.recip();
        // An inverse that should be whole may fall a hair short.
        let term = (inverse + 1e-9).floor();
        let next = (term * last.0 + earlier.0, term * last.1 + earlier.1);
        if next.1 > limit {
            break;
        }
        (earlier, last, rest) = (last, next, inverse - term);
    }
    last
}
