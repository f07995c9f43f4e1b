//! The types that a column's values fit without losing anything, in each notation.

use super::notation::{Notation, Notations, has_short_year};
use super::quick::{self, DOUBLE_DIGITS};
use crate::format::property_values::parse_bool;
use crate::format::schema::DataType;
use crate::format::text::{parse_date, parse_micros};

/// A set of the kinds below.
pub(super) type Kinds = u8;

const BOOLEAN: Kinds = 1;
const LONG: Kinds = 1 << 1;
const DOUBLE: Kinds = 1 << 2;
const DATE: Kinds = 1 << 3;
const TIMESTAMP: Kinds = 1 << 4;
/// Any number, though it may be a code such as `007` or have too many digits for a double.
const NUMBER: Kinds = 1 << 5;
pub(super) const SHORT_YEAR: Kinds = 1 << 6;

/// From the narrowest.
pub(super) const INFERRED: [(Kinds, DataType); 5] = [
    (BOOLEAN, DataType::Boolean),
    (LONG, DataType::Long),
    (DOUBLE, DataType::Double),
    (DATE, DataType::Date),
    (TIMESTAMP, DataType::Timestamp),
];
pub(super) const ANY_INFERRED: Kinds = BOOLEAN | LONG | DOUBLE | DATE | TIMESTAMP;
const NUMBERS: Kinds = LONG | DOUBLE | NUMBER;
const TIMES: Kinds = DATE | TIMESTAMP;
const NOTATIONS: [(Notation, Kinds); 6] = [
    (Notation::Standard, Kinds::MAX),
    (Notation::Grouped, NUMBERS),
    (Notation::DecimalComma, NUMBERS),
    (Notation::MonthFirst, TIMES),
    (Notation::DayFirst, TIMES),
    (Notation::Pattern, TIMES),
];
/// With more words than this, a column is plainly text.
const MAX_WORDS: u64 = 64;

/// The kind that shows which notation a column of a known type is in. Zero if there is only one.
pub(super) fn telling_kind(data_type: &DataType) -> Kinds {
    if data_type.is_number() {
        NUMBER
    } else if data_type.is_temporal() {
        TIMESTAMP
    } else {
        0
    }
}

/// Whether a cell is a number, a date or the like, and so hardly the name of a column.
pub(super) fn is_typed(text: &str) -> bool {
    let notations = Notations::of(&Default::default(), false);
    !is_non_finite(text) && Fits::of(text, &notations).0.any() != 0
}

fn is_non_finite(text: &str) -> bool {
    let magnitude = text.strip_prefix('-').unwrap_or(text);
    ["nan", "inf", "infinity"].iter().any(|word| magnitude.eq_ignore_ascii_case(word))
}

/// Of text in the standard spelling.
pub(super) fn kinds_of(text: &str) -> Kinds {
    let number = || if text.parse::<f64>().is_ok() { NUMBER } else { 0 };
    match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] if parse_date(text).is_some() => TIMES,
        [_, _, _, _, b'-', _, _, b'-', ..] if parse_micros(text).is_some() => TIMESTAMP,
        _ if is_non_finite(text) => DOUBLE | NUMBER,
        // A leading zero is part of a code, and a plus sign of a telephone number.
        [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..] | [b'+', ..] => number(),
        [b'-' | b'.' | b'0'..=b'9', ..] => match text.parse::<i64>() {
            Ok(number) if number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => NUMBERS,
            Ok(_) => LONG | NUMBER,
            Err(_) if text.contains(['.', 'e', 'E']) && survives_double(text) => DOUBLE | NUMBER,
            Err(_) => number(),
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

/// Kinds for each notation.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Fits([Kinds; 6]);

impl Fits {
    const ALL: Self = Self([Kinds::MAX; 6]);

    /// Also whether two notations read it differently.
    pub fn of(text: &str, notations: &Notations) -> (Self, bool) {
        let (mut fits, mut first, mut is_two_way) = (Self([0; 6]), None, false);
        for (notation, kinds) in NOTATIONS {
            let Some(respelled) = notations.respell(text, notation) else { continue };
            let found = kinds_of(&respelled) & kinds;
            fits.0[notation as usize] = found;
            is_two_way |= found != 0
                && notation != Notation::Pattern
                && *first.get_or_insert_with(|| respelled.clone()) != respelled;
        }
        if fits.any() == 0 && !notations.has_pattern() && has_short_year(text) {
            fits.0[0] = SHORT_YEAR;
        }
        (fits, is_two_way)
    }

    pub fn in_notation(self, notation: Notation) -> Kinds {
        self.0[notation as usize]
    }

    pub fn any(self) -> Kinds {
        self.0.iter().fold(0, |all, kinds| all | kinds)
    }

    #[inline]
    fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & other.0[at]))
    }
}

/// The commonest spellings, which are told quickly where no pattern or decimal comma is given.
#[derive(Clone, Copy)]
enum Common {
    Whole,
    Fraction,
    Date,
    Timestamp,
}

impl Common {
    /// In the order of the spellings.
    const FITS: [Fits; 4] = [
        Fits([NUMBERS, NUMBERS, NUMBERS, 0, 0, 0]),
        Fits([DOUBLE | NUMBER, DOUBLE | NUMBER, 0, 0, 0, 0]),
        Fits([TIMES, 0, 0, TIMES, TIMES, 0]),
        Fits([TIMESTAMP, 0, 0, TIMESTAMP, TIMESTAMP, 0]),
    ];

    #[inline]
    fn of(text: &[u8]) -> Option<Self> {
        if quick::date(text).is_some() {
            return Some(Self::Date);
        }
        match quick::places(text) {
            Some(0) => Some(Self::Whole),
            // The point may group digits.
            _ if matches!(text, [.., b'.', _, _, _]) => {
                quick::timestamp(text).map(|_| Self::Timestamp)
            }
            Some(_) => Some(Self::Fraction),
            None if quick::timestamp(text).is_some() => Some(Self::Timestamp),
            None => quick::printed_double(text).map(|_| Self::Fraction),
        }
    }
}

#[derive(Clone)]
pub(super) struct Evidence {
    /// What all the values fit, leaving out the words.
    pub fits: Fits,
    pub values: u64,
    /// Those that fit no type at all, and the first of them.
    pub words: u64,
    pub first_word: Option<String>,
    /// A value that leaves no doubt: `NaN` alone is as likely a name as a number.
    pub is_convincing: bool,
    /// A value that two notations read differently.
    pub two_way: Option<String>,
    /// A value that is not in the standard spelling.
    pub unusual: Option<String>,
    /// One such as `1.250`, which a decimal comma would make a thousand times as much.
    pub lone_point: Option<String>,
    /// One such as `1.250,5` shows that points group digits.
    pub has_grouping_points: bool,
    /// For each notation, how many of the values it cannot read.
    pub misses: [u64; 6],
}

impl Default for Evidence {
    fn default() -> Self {
        Self {
            fits: Fits::ALL,
            values: 0,
            words: 0,
            first_word: None,
            is_convincing: false,
            two_way: None,
            unusual: None,
            lone_point: None,
            has_grouping_points: false,
            misses: [0; 6],
        }
    }
}

impl Evidence {
    /// Whether no further value can make it anything but text.
    #[inline]
    pub fn is_plainly_text(&self) -> bool {
        self.words > MAX_WORDS || self.fits.any() == 0
    }

    /// Only values of the kinds `wanted` count; the others are words. It stops at the first
    /// uncommon one after the evidence `is_settled`.
    pub fn see<'a>(
        &mut self,
        mut texts: impl Iterator<Item = &'a str>,
        wanted: Kinds,
        notations: &Notations,
        is_settled: impl Fn(&Self) -> bool,
    ) {
        let is_default = !notations.has_pattern() && !notations.has_decimal_comma;
        let is_counted = Common::FITS.map(|fits| fits.0[0] & wanted != 0);
        while !is_settled(self) {
            let mut counts = [0; 4];
            let unusual = texts.find(|text| {
                let common = is_default.then(|| Common::of(text.as_bytes())).flatten();
                let common = common.filter(|own| is_counted[*own as usize]);
                common.map(|own| counts[own as usize] += 1).is_none()
            });
            for (fits, count) in Common::FITS.into_iter().zip(counts).filter(|(_, n)| *n > 0) {
                self.count(fits, count, wanted);
                self.is_convincing = true;
            }
            let Some(text) = unusual.filter(|_| !is_settled(self)) else { return };
            self.see_unusual(text.trim(), wanted, notations);
        }
    }

    fn count(&mut self, fits: Fits, values: u64, wanted: Kinds) {
        (self.fits, self.values) = (self.fits.and(fits), self.values + values);
        for (misses, kinds) in self.misses.iter_mut().zip(fits.0) {
            *misses += values * u64::from(kinds & wanted == 0);
        }
    }

    fn see_unusual(&mut self, text: &str, wanted: Kinds, notations: &Notations) {
        if text.is_empty() {
            return;
        }
        let (fits, is_two_way) = Fits::of(text, notations);
        if fits.any() & wanted == 0 {
            return self.see_word(text);
        }
        self.count(fits, 1, wanted);
        if text.contains('.') && fits.in_notation(Notation::DecimalComma) != 0 {
            match fits.in_notation(Notation::Standard) {
                0 => self.has_grouping_points = true,
                _ => drop(self.lone_point.get_or_insert_with(|| text.to_owned())),
            }
        }
        // `12E3` and `(12)` are as likely codes.
        let is_code = fits.any() & NUMBERS != 0
            && fits.any() & (LONG | TIMES) == 0
            && !text.contains(['.', ',', '+'])
            && !text.trim_start_matches('-').contains('-');
        self.is_convincing |=
            !(is_non_finite(text) || (text.is_ascii() && is_code) || text.ends_with([')', '-']));
        if is_two_way {
            self.two_way.get_or_insert_with(|| text.to_owned());
        }
        if fits.0[0] & ANY_INFERRED == 0 {
            self.unusual.get_or_insert_with(|| text.to_owned());
        }
    }

    pub fn see_word(&mut self, text: &str) {
        self.words += 1;
        self.first_word.get_or_insert_with(|| text.chars().take(80).collect());
    }

    /// Takes in what came `later` in the files.
    pub fn merge(&mut self, later: Self) {
        self.fits = self.fits.and(later.fits);
        self.values += later.values;
        self.words += later.words;
        self.is_convincing |= later.is_convincing;
        self.has_grouping_points |= later.has_grouping_points;
        self.misses.iter_mut().zip(later.misses).for_each(|(own, other)| *own += other);
        for (own, other) in [
            (&mut self.first_word, later.first_word),
            (&mut self.two_way, later.two_way),
            (&mut self.unusual, later.unusual),
            (&mut self.lone_point, later.lone_point),
        ] {
            *own = own.take().or(other);
        }
    }
}
