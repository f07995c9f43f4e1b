//! The spellings of property values: switches, sizes, intervals and lists of columns.

use super::schema::ColumnPath;
use crate::error::{Error, Result};

pub(crate) const DAY_MS: i64 = 86_400_000;

pub(crate) fn parse_bool(text: &str) -> Option<bool> {
    [false, true]
        .into_iter()
        .find(|value| text.eq_ignore_ascii_case(if *value { "true" } else { "false" }))
}

/// Parses a size such as `512MB`, `1.5g` or `4096`. Units are powers of 1024, as in Spark.
pub fn parse_size(text: &str) -> Result<u64> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let shift = match unit {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        "t" | "tb" | "tib" => Some(40),
        _ => None,
    };
    let bytes =
        number.trim().parse::<f64>().ok().zip(shift).map(|(n, shift)| n * (1u64 << shift) as f64);
    bytes
        .filter(|bytes| *bytes >= 1.0)
        .map(|bytes| bytes as u64)
        .ok_or_else(|| Error::invalid(format!("'{text}' is not a size such as 512MB")))
}

pub(crate) fn parse_interval_ms(text: &str) -> Option<i64> {
    let lower = text.to_ascii_lowercase();
    let mut words = lower.strip_prefix("interval").unwrap_or(&lower).split_whitespace();
    let mut total = None;
    while let Some(count) = words.next() {
        let unit_ms = match words.next()?.trim_end_matches('s') {
            "millisecond" => 1,
            "second" => 1_000,
            "minute" => 60_000,
            "hour" => 3_600_000,
            "day" => DAY_MS,
            "week" => 7 * DAY_MS,
            _ => return None,
        };
        let ms = i64::from(count.parse::<u32>().ok()?) * unit_ms;
        total = Some(ms.checked_add(total.unwrap_or(0))?);
    }
    total
}

/// Splits ``a, b.c, `d.e` `` into paths.
pub(crate) fn parse_column_list(text: &str) -> Option<Vec<ColumnPath>> {
    if text.trim().is_empty() {
        return Some(Vec::new());
    }
    let (mut columns, mut path, mut name) = (Vec::new(), Vec::new(), String::new());
    let mut quoted = false;
    let mut chars = text.chars().chain([',']).peekable();
    while let Some(c) = chars.next() {
        match c {
            '`' if quoted && chars.next_if_eq(&'`').is_some() => name.push('`'),
            '`' => quoted = !quoted,
            '.' | ',' if !quoted => {
                path.push(Some(std::mem::take(&mut name)).filter(|name| !name.is_empty())?);
                if c == ',' {
                    columns.push(std::mem::take(&mut path));
                }
            }
            c if c.is_whitespace() && !quoted => {}
            c => name.push(c),
        }
    }
    (!quoted).then_some(columns)
}

pub(crate) fn column_list(paths: &[ColumnPath]) -> String {
    let spelled = |path: &ColumnPath| {
        path.iter().map(|name| super::schema::quoted(name)).collect::<Vec<_>>().join(".")
    };
    paths.iter().map(spelled).collect::<Vec<_>>().join(",")
}

/// Spark reads these as 32-bit integers.
pub(super) fn parse_count(text: &str) -> Option<usize> {
    text.parse::<i32>().ok()?.try_into().ok()
}
