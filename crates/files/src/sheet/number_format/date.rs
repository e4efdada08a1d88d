//! Dates, times of day and elapsed time. A workbook counts all three in days.

use std::fmt::Write;

use calamine::{ExcelDateTime, ExcelDateTimeType};

use super::digits::{places, push_literal};
use super::{Token, Unit};

const SECONDS_A_DAY: u64 = 86_400;
/// The days up to the year 10000.
const MAX_DAYS: f64 = 2_958_466.0;
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Saturday", "Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday"];

/// The year from which a workbook counts its days.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Epoch {
    From1900,
    From1904,
}

fn has_day(tokens: &[Token]) -> bool {
    tokens
        .iter()
        .any(|token| matches!(token, Token::Date(Unit::Year | Unit::BuddhistYear | Unit::Month | Unit::Day, _)))
}

/// A span of time may be negative. A day may be so only from 1904, where Excel shows it with a minus sign.
pub fn may_be_negative(tokens: &[Token], epoch: Epoch) -> bool {
    epoch == Epoch::From1904 || !has_day(tokens)
}

pub fn write(tokens: &[Token], days: f64, epoch: Epoch) -> Option<String> {
    if days >= MAX_DAYS {
        return None;
    }
    // Rounding comes first, so that it carries: a moment before midnight belongs to the next day.
    let decimals = places(tokens).min(3);
    let ticks_a_second = 10u64.pow(decimals as u32);
    let ticks = (days * (SECONDS_A_DAY * ticks_a_second) as f64).round() as u64;
    let seconds = ticks / ticks_a_second;
    let serial = seconds / SECONDS_A_DAY;
    let (year, month, day) = match (serial, epoch) {
        (0, Epoch::From1900) => (1900, 1, 0),
        _ => {
            let date = ExcelDateTime::new(serial as f64, ExcelDateTimeType::DateTime, epoch == Epoch::From1904);
            let (year, month, day, ..) = date.to_ymd_hms_milli();
            (u64::from(year), u64::from(month), u64::from(day))
        }
    };
    let weekday = WEEKDAYS[(serial as usize + if epoch == Epoch::From1904 { 6 } else { 0 }) % 7];
    let month_name = MONTHS.get((month as usize).wrapping_sub(1))?;
    let hour = seconds / 3600 % 24;

    let mut out = String::with_capacity(24);
    let mut worth = ticks_a_second;
    for token in tokens {
        let (unit, count) = match *token {
            Token::Date(unit, count) | Token::Elapsed(unit, count) => (unit, count),
            Token::Meridiem(morning, evening) => {
                out.push_str(if hour < 12 { morning } else { evening });
                continue;
            }
            Token::Place(_) => {
                worth /= 10;
                out.push(char::from(b'0' + ticks.checked_div(worth).map_or(0, |ticks| ticks % 10) as u8));
                continue;
            }
            other => {
                push_literal(&mut out, other);
                continue;
            }
        };
        let name = match (unit, count) {
            (Unit::Month, 3) => &month_name[..3],
            (Unit::Month, 5) => &month_name[..1],
            (Unit::Month, 4..) => month_name,
            (Unit::Day, 3) => &weekday[..3],
            (Unit::Day, 4..) => weekday,
            _ => "",
        };
        if !name.is_empty() {
            out.push_str(name);
            continue;
        }
        let elapses = || tokens.iter().any(|token| matches!(token, Token::Elapsed(elapsed, _) if *elapsed == unit));
        let (number, padded) = match unit {
            Unit::Year | Unit::BuddhistYear => {
                let year = year + if unit == Unit::Year { 0 } else { 543 };
                (if count > 2 { year } else { year % 100 }, true)
            }
            Unit::Month => (month, count > 1),
            Unit::Day => (day, count > 1),
            Unit::Hour if elapses() => (seconds / 3600, count > 1),
            Unit::Hour if tokens.iter().any(|token| matches!(token, Token::Meridiem(..))) => {
                ((hour + 11) % 12 + 1, count > 1)
            }
            Unit::Hour => (hour, count > 1),
            Unit::Minute => (if elapses() { seconds / 60 } else { seconds / 60 % 60 }, count > 1),
            Unit::Second => (if elapses() { seconds } else { seconds % 60 }, count > 1),
        };
        out.extend((padded && number < 10).then_some('0'));
        write!(out, "{number}").ok()?;
    }
    Some(out)
}
