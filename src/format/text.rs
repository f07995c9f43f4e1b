//! Values from text, exactly: partition values, statistics and text files all come through here.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, PrimitiveBuilder, StringArray,
    new_null_array,
};
use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use chrono::{DateTime, Utc};

use super::property_values::parse_bool;
use super::schema::DataType;
use crate::error::{Error, Result};

pub(crate) const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Parses each string as `to`. One that does not spell a value of that type exactly gives NULL.
pub(crate) fn parse(text: &StringArray, to: &DataType) -> ArrayRef {
    parse_each(text.iter(), to)
}

pub(crate) fn parse_each(
    text: impl ExactSizeIterator<Item = Option<impl AsRef<str>>>,
    to: &DataType,
) -> ArrayRef {
    match to {
        DataType::String => Arc::new(text.collect::<StringArray>()),
        DataType::Binary => Arc::new(BinaryArray::from(text.collect::<StringArray>())),
        DataType::Boolean => Arc::new(
            text.map(|value| parse_bool(value?.as_ref().trim_ascii())).collect::<BooleanArray>(),
        ),
        DataType::Byte => each::<Int8Type>(text, to, parse_integer),
        DataType::Short => each::<Int16Type>(text, to, parse_integer),
        DataType::Integer => each::<Int32Type>(text, to, parse_integer),
        DataType::Long => each::<Int64Type>(text, to, parse_integer),
        DataType::Float => each::<Float32Type>(text, to, |s| {
            s.parse().ok().filter(|value: &f32| value.is_finite() || spells_non_finite(s))
        }),
        DataType::Double => each::<Float64Type>(text, to, |s| {
            s.parse().ok().filter(|value: &f64| value.is_finite() || spells_non_finite(s))
        }),
        DataType::Decimal { precision, scale } => {
            let limit = 10u128.pow((*precision).into());
            each::<Decimal128Type>(text, to, |s| {
                parse_scaled(s, *scale).filter(|v| v.unsigned_abs() < limit)
            })
        }
        DataType::Date => each::<Date32Type>(text, to, parse_date),
        DataType::Timestamp | DataType::TimestampNtz => {
            each::<TimestampMicrosecondType>(text, to, parse_micros)
        }
        _ => new_null_array(&to.to_arrow(), text.len()),
    }
}

/// The rows at which `parsed` lost a value that `original` had.
pub(crate) fn lost_rows<'a>(
    original: &'a dyn Array,
    parsed: &'a dyn Array,
) -> impl Iterator<Item = usize> + 'a {
    let rows = if parsed.null_count() == original.null_count() { 0 } else { original.len() };
    (0..rows).filter(|&row| original.is_valid(row) && parsed.is_null(row))
}

fn each<T: ArrowPrimitiveType>(
    text: impl ExactSizeIterator<Item = Option<impl AsRef<str>>>,
    to: &DataType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> ArrayRef {
    let mut values = PrimitiveBuilder::<T>::with_capacity(text.len()).with_data_type(to.to_arrow());
    text.for_each(|value| {
        values.append_option(value.and_then(|value| parse(value.as_ref().trim_ascii())))
    });
    Arc::new(values.finish())
}

/// Tells `inf` and `NaN` from a number that overflowed.
fn spells_non_finite(text: &str) -> bool {
    !text.bytes().any(|byte| byte.is_ascii_digit())
}

#[inline]
fn parse_integer<T: TryFrom<i64>>(text: &str) -> Option<T> {
    let wide = text.parse::<i64>().ok().or_else(|| parse_scaled(text, 0)?.try_into().ok())?;
    wide.try_into().ok()
}

/// The number times 10^`scale`, if that is a whole number. Arrow's own parser would round.
pub(crate) fn parse_scaled(text: &str, scale: u8) -> Option<i128> {
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, i64::from(exponent.parse::<i32>().ok()?)),
        None => (text, 0),
    };
    let digits = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    let mut value = 0i128;
    for byte in whole.bytes().chain(fraction.bytes()) {
        value = value.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())?;
    }
    if value == 0 {
        return Some(0);
    }
    let shift = exponent + i64::from(scale) - fraction.len() as i64;
    let factor = 10i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
    let value = if shift >= 0 {
        value.checked_mul(factor)?
    } else {
        (value % factor == 0).then(|| value / factor)?
    };
    Some(if number.starts_with('-') { -value } else { value })
}

pub(crate) fn parse_date(text: &str) -> Option<i32> {
    if !text.contains(':') {
        // Without a dash Arrow would also take a plain number for a date.
        return Date32Type::parse(text).filter(|_| text.contains('-'));
    }
    let micros = parse_micros(text).filter(|micros| micros % MICROS_PER_DAY == 0)?;
    (micros / MICROS_PER_DAY).try_into().ok()
}

/// Microseconds since the epoch. Text without a zone is taken as UTC.
pub(crate) fn parse_micros(text: &str) -> Option<i64> {
    let time = string_to_datetime(&Utc, text).ok()?;
    (time.timestamp_subsec_nanos() % 1000 == 0).then(|| time.timestamp_micros())
}

/// Parses `2024-05-01`, `2024-05-01 12:30:00` or an RFC 3339 time. Without a zone it is UTC.
pub fn parse_timestamp(text: &str) -> Result<DateTime<Utc>> {
    let text = text.trim();
    string_to_datetime(&Utc, text)
        .or_else(|_| string_to_datetime(&Utc, &format!("{text}:00")))
        .map_err(|_| {
            Error::invalid(format!(
                "'{text}' is not a timestamp such as 2024-05-01 or 2024-05-01 12:30:00"
            ))
        })
}

/// The least string above every string that starts with `prefix`, if there is one.
pub(crate) fn after_prefix(prefix: &str) -> Option<String> {
    let mut bound = prefix.to_owned();
    while let Some(last) = bound.pop() {
        if let Some(next) = (last..=char::MAX).nth(1) {
            bound.push(next);
            return Some(bound);
        }
    }
    None
}

/// `a == b`, without a call to `memcmp` for short values.
#[inline]
pub(crate) fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            0 => true,
            1..4 => (a[0] == b[0]) & (a[a.len() / 2] == b[a.len() / 2]) & (a.last() == b.last()),
            4..8 => {
                (a.first_chunk::<4>() == b.first_chunk()) & (a.last_chunk::<4>() == b.last_chunk())
            }
            8..=16 => {
                (a.first_chunk::<8>() == b.first_chunk()) & (a.last_chunk::<8>() == b.last_chunk())
            }
            17..=32 => {
                (a.first_chunk::<16>() == b.first_chunk())
                    & (a.last_chunk::<16>() == b.last_chunk())
            }
            _ => a == b,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_parse_exactly_or_not_at_all() {
        assert_eq!(parse_scaled("1.5", 2), Some(150));
        assert_eq!(parse_scaled("-0.05", 2), Some(-5));
        assert_eq!(parse_scaled("1.2300", 2), Some(123));
        assert_eq!(parse_scaled("1.2E+3", 0), Some(1200));
        assert_eq!(parse_scaled("1200e-2", 0), Some(12));
        assert_eq!(parse_scaled("0E-18", 2), Some(0));
        for text in ["1.239", "", ".", "-", "1e99", "1e-99", "1,5", "--1", "1e"] {
            assert_eq!(parse_scaled(text, 2), None, "{text}");
        }
    }

    #[test]
    fn a_prefix_bound_skips_surrogates_and_carries() {
        assert_eq!(after_prefix("ab").as_deref(), Some("ac"));
        assert_eq!(after_prefix("a\u{D7FF}").as_deref(), Some("a\u{E000}"));
        assert_eq!(after_prefix("a\u{10FFFF}").as_deref(), Some("b"));
        assert_eq!(after_prefix("\u{10FFFF}"), None);
    }
}
