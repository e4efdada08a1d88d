//! Reads a format's code. Whatever has no meaning in it is a literal, so this cannot fail.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::{Condition, Section, Token, Unit};

/// The first eight are also `[Color1]` to `[Color8]`.
const COLOURS: [&str; 8] = ["black", "white", "red", "green", "blue", "yellow", "magenta", "cyan"];
/// The longest code that Excel accepts.
const MAX_CHARACTERS: usize = 255;

pub fn sections(code: &str) -> Vec<Section> {
    let mut sections = Vec::new();
    let mut rest = Some(code).filter(|code| code.chars().count() <= 2 * MAX_CHARACTERS).unwrap_or("General");
    loop {
        let (section, more) = section(&mut rest);
        sections.push(section);
        if !more {
            return sections;
        }
    }
}

/// Reads one section, and tells whether another follows.
fn section(rest: &mut &str) -> (Section, bool) {
    let mut section = Section::default();
    // Where each comma stood that may group or scale.
    let mut commas = Vec::new();
    let mut more = false;
    while let Some(character) = rest.chars().next() {
        let word = |word: &str| rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        let (token, length) = match character.to_ascii_lowercase() {
            ';' => (None, 1),
            'g' if word("general") => (Some(Token::General), 7),
            'g' if word("g/標準") => (Some(Token::General), "g/標準".len()),
            'a' if word("am/pm") => (Some(Token::Meridiem("AM", "PM")), 5),
            'a' if word("a/p") && character == 'a' => (Some(Token::Meridiem("a", "p")), 3),
            'a' if word("a/p") => (Some(Token::Meridiem("A", "P")), 3),
            '上' if word("上午/下午") => (Some(Token::Meridiem("上午", "下午")), "上午/下午".len()),
            'e' if word("e+") || word("e-") => (Some(Token::Exponent(character, word("e+"))), 2),
            // Another calendar is asked for. The date is the same in ours.
            'b' if word("b1") || word("b2") => (None, 2),
            letter @ ('y' | 'e' | 'g' | 'b' | 'm' | 'd' | 'h' | 's' | 'a') if letter != 'a' || word("aaa") => {
                let count = rest.bytes().take_while(|byte| byte.to_ascii_lowercase() == letter as u8).count();
                (date_part(letter, count), count)
            }
            '"' | '[' => {
                let close = if character == '"' { '"' } else { ']' };
                let (inside, after) = rest[1..].split_once(close).unwrap_or((&rest[1..], ""));
                if character == '"' {
                    section.tokens.extend(inside.chars().map(Token::Literal));
                } else {
                    bracket(inside, &mut section);
                }
                (None, rest.len() - after.len())
            }
            // An escape, a space as wide as the next character, or that character as a filling.
            '\\' | '_' | '*' => {
                let next = rest[1..].chars().next();
                let shown = if character == '\\' { next } else { Some(' ') };
                (shown.map(Token::Literal), 1 + next.map_or(0, char::len_utf8))
            }
            ',' if matches!(section.tokens.last(), Some(Token::Place(_) | Token::Point)) => {
                commas.push(section.tokens.len());
                (None, 1)
            }
            '0' | '#' | '?' => (Some(Token::Place(character)), 1),
            '.' => (Some(Token::Point), 1),
            '%' => (Some(Token::Percent), 1),
            '@' => (Some(Token::Text), 1),
            _ => (Some(Token::Literal(character)), character.len_utf8()),
        };
        section.tokens.extend(token);
        *rest = &rest[length..];
        if character == ';' {
            more = true;
            break;
        }
    }
    if section.is_date() {
        commas.into_iter().rev().for_each(|at| section.tokens.insert(at, Token::Literal(',')));
        tell_minutes_from_months(&mut section.tokens);
    } else {
        for at in commas {
            match section.tokens.get(at) {
                Some(Token::Place(_)) => section.grouped |= !section.tokens[..at].contains(&Token::Point),
                _ => section.scale -= 3,
            }
        }
        section.scale += 2 * section.tokens.iter().filter(|token| **token == Token::Percent).count() as i32;
    }
    // A colour or a condition alone shows the number plainly.
    if section.tokens.is_empty() && (section.colour.is_some() || section.condition.is_some()) {
        section.tokens.push(Token::General);
    }
    (section, more)
}

fn date_part(letter: char, count: usize) -> Option<Token> {
    Some(match letter {
        'y' => Token::Date(Unit::Year, count),
        // An era's name is left out, and its year is given as the common year.
        'g' => return None,
        'e' => Token::Date(Unit::Year, 4),
        'b' => Token::Date(Unit::BuddhistYear, count),
        'm' => Token::Date(Unit::Month, count),
        'd' | 'a' => Token::Date(Unit::Day, count),
        'h' => Token::Date(Unit::Hour, count),
        _ => Token::Date(Unit::Second, count),
    })
}

fn bracket(inside: &str, section: &mut Section) {
    let lower = inside.to_ascii_lowercase();
    let units = [('h', Unit::Hour), ('m', Unit::Minute), ('s', Unit::Second)];
    let elapsed = units.iter().find(|(letter, _)| !lower.is_empty() && lower.chars().all(|found| found == *letter));
    if let Some(currency) = inside.strip_prefix('$') {
        // A locale may follow the symbol, as in `[$€-407]`.
        section.tokens.extend(currency.chars().take_while(|character| *character != '-').map(Token::Literal));
    } else if let Some((_, unit)) = elapsed {
        section.tokens.push(Token::Elapsed(*unit, lower.len()));
    } else if let Some(number) = lower.strip_prefix("color").and_then(|number| number.trim().parse::<usize>().ok()) {
        let name = COLOURS.get(number.wrapping_sub(1));
        section.colour = Some(name.map_or_else(|| format!("colour {number}"), |name| (*name).to_owned()));
    } else if COLOURS.contains(&lower.as_str()) {
        section.colour = Some(lower);
    } else if let Some(condition) = condition(inside) {
        section.condition = Some(condition);
    }
}

fn condition(code: &str) -> Option<Condition> {
    let (operator, limit) = code.split_at(code.find(|character| !matches!(character, '<' | '=' | '>'))?);
    let accepts: &[_] = match operator {
        "<" => &[Less],
        "<=" => &[Less, Equal],
        "=" => &[Equal],
        ">=" => &[Greater, Equal],
        ">" => &[Greater],
        "<>" => &[Less, Greater],
        _ => return None,
    };
    Some(Condition { accepts, limit: limit.trim().parse().ok()? })
}

/// `m` and `mm` are minutes after an hour, or beside seconds.
fn tell_minutes_from_months(tokens: &mut [Token]) {
    let unit = |token: &Token| match token {
        Token::Date(unit, _) | Token::Elapsed(unit, _) => Some(*unit),
        _ => None,
    };
    for at in 0..tokens.len() {
        let Token::Date(Unit::Month, count @ 1..=2) = tokens[at] else { continue };
        let before: Vec<Unit> = tokens[..at].iter().filter_map(unit).collect();
        let after_seconds = before.last() == Some(&Unit::Second) && !before.contains(&Unit::Minute);
        if before.last() == Some(&Unit::Hour)
            || after_seconds
            || tokens[at + 1..].iter().find_map(unit) == Some(Unit::Second)
        {
            tokens[at] = Token::Date(Unit::Minute, count);
        }
    }
}
