//! The narrowest type that holds some values of a text file without losing anything.

use crate::format::property_values::parse_bool;
use crate::format::schema::DataType;
use crate::format::text::{parse_date, parse_micros};

const BOOLEAN: u8 = 1;
const LONG: u8 = 1 << 1;
const DOUBLE: u8 = 1 << 2;
const DATE: u8 = 1 << 3;
const TIMESTAMP: u8 = 1 << 4;

/// Any number with this many digits survives a double.
const DOUBLE_DIGITS: usize = 15;

/// The types that every value so far fits.
#[derive(Clone, Copy)]
pub(super) struct Candidates {
    types: u8,
    /// Set by a value that leaves no doubt: `NaN` alone is as likely a name as a number.
    has_evidence: bool,
}

impl Default for Candidates {
    fn default() -> Self {
        Self { types: u8::MAX, has_evidence: false }
    }
}

impl Candidates {
    pub fn see(&mut self, text: &str) {
        if self.types == 0 {
            return;
        }
        let text = text.trim_ascii();
        let is_word =
            |word: &&str| text.strip_prefix('-').unwrap_or(text).eq_ignore_ascii_case(word);
        if ["nan", "inf", "infinity"].iter().any(is_word) {
            self.types &= DOUBLE;
        } else if !text.is_empty() {
            self.types &= types_of(text);
            // `12E3` is as likely a code.
            self.has_evidence |= self.types != DOUBLE || text.contains(['.', '+', '-']);
        }
    }

    pub fn see_string(&mut self) {
        self.types = 0;
    }

    /// [`DataType::Void`] if there was no value.
    pub fn narrowest(self) -> DataType {
        use DataType::*;
        let fits = |(flag, _): &(u8, DataType)| self.has_evidence && self.types & flag != 0;
        let types = [
            (BOOLEAN, Boolean),
            (LONG, Long),
            (DOUBLE, Double),
            (DATE, Date),
            (TIMESTAMP, Timestamp),
        ];
        if self.types == u8::MAX {
            Void
        } else {
            types.into_iter().find(fits).map_or(String, |(_, found)| found)
        }
    }
}

fn types_of(text: &str) -> u8 {
    match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] if parse_date(text).is_some() => DATE | TIMESTAMP,
        [_, _, _, _, b'-', _, _, b'-', ..] if parse_micros(text).is_some() => TIMESTAMP,
        // A leading zero is part of a code, and a plus sign of a telephone number.
        [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..] | [b'+', ..] => 0,
        [b'-' | b'.' | b'0'..=b'9', ..] => match text.parse::<i64>() {
            Ok(number) if number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => LONG | DOUBLE,
            Ok(_) => LONG,
            Err(_) if text.contains(['.', 'e', 'E']) && survives_double(text) => DOUBLE,
            Err(_) => 0,
        },
        _ => parse_bool(text).map_or(0, |_| BOOLEAN),
    }
}

fn survives_double(text: &str) -> bool {
    let Some(number) = text.parse::<f64>().ok().filter(|number| number.is_finite()) else {
        return false;
    };
    if text.len() <= DOUBLE_DIGITS && number.is_normal() {
        return true;
    }
    let significant = |text: &str| {
        let digits: String =
            text.chars().take_while(|c| !"eE".contains(*c)).filter(char::is_ascii_digit).collect();
        digits.trim_matches('0').to_owned()
    };
    let digits = significant(text);
    digits.len() <= 24
        && (digits == significant(&format!("{number:e}"))
            || digits == significant(&format!("{number:.*e}", digits.len().max(1) - 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inference_picks_no_type_that_would_lose_a_digit() {
        let cases: [(&[&str], DataType); 13] = [
            (&["1", "-20"], DataType::Long),
            (&["1", "2.5", "NaN"], DataType::Double),
            (&["0.1", "0.30000000000000004", "1e-7"], DataType::Double),
            (&["007", "8"], DataType::String),
            (&["+4712345678"], DataType::String),
            (&["1234567890123456789012345"], DataType::String),
            (&["9007199254740993", "0.5"], DataType::String),
            (&["12345678901234567890.123456"], DataType::String),
            (&["Nan"], DataType::String),
            (&["12E3", "1E10"], DataType::String),
            (&["TRUE", "false"], DataType::Boolean),
            (&["2024-01-05", "2024-01-05 10:00:00"], DataType::Timestamp),
            (&["2024-01-05 10:00:00.123456789"], DataType::String),
        ];
        for (values, expected) in cases {
            let mut candidates = Candidates::default();
            values.iter().for_each(|value| candidates.see(value));
            assert_eq!(candidates.narrowest(), expected, "{values:?}");
        }
    }
}
