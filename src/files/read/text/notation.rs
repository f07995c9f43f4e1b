//! The ways that people write numbers and dates, each turned into the standard spelling.

use std::borrow::Cow;

use chrono::{Month, NaiveDate, NaiveTime};

use crate::files::read::options::ReadOptions;
use crate::format::schema::DataType;
use crate::format::time_pattern::TimePattern;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Notation {
    /// `1234.5` and `2024-01-31`, and all that can be read in only one way, such as `31 Jan 2024`.
    Standard,
    /// `1,234.5`
    Grouped,
    /// `1.234,5`
    DecimalComma,
    /// `1/31/2024`
    MonthFirst,
    /// `31/1/2024`
    DayFirst,
    /// As `dateFormat` or `timestampFormat` has it.
    Pattern,
}

/// The notations that a read allows.
#[derive(Clone, Default)]
pub(super) struct Notations {
    patterns: Vec<TimePattern>,
    /// With a decimal point, and with a comma.
    numbers: [bool; 2],
    /// With the month first, and with the day.
    dates: [bool; 2],
    pub has_decimal_comma: bool,
}

impl Notations {
    /// JSON has only one way to write a number.
    pub fn of(options: &ReadOptions, is_json: bool) -> Self {
        let patterns: Vec<_> =
            options.date_format.iter().chain(&options.timestamp_format).cloned().collect();
        let either = |is_second: Option<bool>| [is_second != Some(true), is_second != Some(false)];
        let dates = match patterns.iter().find_map(TimePattern::has_day_first) {
            None if !patterns.is_empty() => [false; 2],
            has_day_first => either(has_day_first),
        };
        let numbers = if is_json { [false; 2] } else { either(options.has_decimal_comma) };
        Self {
            patterns,
            numbers,
            dates,
            has_decimal_comma: options.has_decimal_comma == Some(true),
        }
    }

    pub fn has_pattern(&self) -> bool {
        !self.patterns.is_empty()
    }

    pub fn has_pattern_for(&self, data_type: &DataType) -> bool {
        let is_for_it = |pattern: &TimePattern| {
            *data_type == DataType::Date || pattern.printed.contains(['H', 'I'])
        };
        data_type.is_temporal() && self.patterns.iter().any(is_for_it)
    }

    pub fn allows(&self, notation: Notation) -> bool {
        match notation {
            Notation::Standard => true,
            Notation::Grouped => self.numbers[0],
            Notation::DecimalComma => self.numbers[1],
            Notation::MonthFirst => self.dates[0],
            Notation::DayFirst => self.dates[1],
            Notation::Pattern => self.has_pattern(),
        }
    }

    /// The standard spelling of `text`, if `notation` can read it.
    pub fn respell<'a>(&self, text: &'a str, notation: Notation) -> Option<Cow<'a, str>> {
        match notation {
            _ if !self.allows(notation) => None,
            Notation::Standard
                if self.has_decimal_comma && text.contains('.') && text.parse::<f64>().is_ok() =>
            {
                None
            }
            Notation::Standard => Some(time(text, None).map_or_else(|| signed(text), Cow::Owned)),
            Notation::Grouped => number(text, '.', ','),
            Notation::DecimalComma => number(text, ',', '.'),
            Notation::MonthFirst | Notation::DayFirst => time(text, Some(notation))
                .map(Cow::Owned)
                .or(is_iso(text).then_some(Cow::Borrowed(text))),
            Notation::Pattern => {
                let (pattern, time) = self
                    .patterns
                    .iter()
                    .find_map(|pattern| Some((pattern, pattern.parse(text)?)))?;
                Some(
                    if pattern.printed.contains(['H', 'I']) {
                        time.to_string()
                    } else {
                        time.date().to_string()
                    }
                    .into(),
                )
            }
        }
    }
}

/// With `-` for a typographic minus, for one after the number, and for accountants' brackets.
fn signed(text: &str) -> Cow<'_, str> {
    let bracketed = || text.strip_prefix('(')?.strip_suffix(')');
    let magnitude =
        text.strip_prefix('\u{2212}').or_else(|| text.strip_suffix('-')).or_else(bracketed);
    match magnitude.filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
        Some(magnitude) => format!("-{magnitude}").into(),
        None => text.into(),
    }
}

fn number(text: &str, decimal: char, group: char) -> Option<Cow<'_, str>> {
    let text = signed(text);
    // `12 345` is as likely a telephone number.
    let is_group = |c| {
        c == group
            || matches!(c, '\u{A0}' | '\u{202F}' | '\'' | '\u{2019}')
            || (c == ' ' && text.contains(decimal))
    };
    if !text.contains(is_group) {
        return Some(if decimal == ',' && text.contains(',') {
            text.replacen(',', ".", 1).into()
        } else {
            text
        });
    }
    let (sign, magnitude) = text.split_at(usize::from(text.starts_with('-')));
    let (whole, fraction) = magnitude
        .split_once(decimal)
        .map_or((magnitude, None), |(whole, fraction)| (whole, Some(fraction)));
    let groups: Vec<_> = whole.split(is_group).collect();
    let is_sound = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3)
        && groups.iter().copied().chain(fraction).all(is_digits);
    is_sound.then(|| {
        format!(
            "{sign}{}{}{}",
            groups.concat(),
            if fraction.is_some() { "." } else { "" },
            fraction.unwrap_or_default()
        )
        .into()
    })
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_iso(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [_, _, _, _, b'-', _, _, b'-', _, _]
            | [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', _, _, b':', ..]
    )
}

/// The three parts of a date, what separates the first two, and the time of day after them.
fn parts(text: &str) -> Option<([&str; 3], char, &str)> {
    const SEPARATORS: [char; 5] = ['/', '.', '-', ' ', ','];
    let date = text
        .find(':')
        .map_or(text, |colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()));
    let mut parts = date.trim_end_matches('T').split(SEPARATORS).filter(|part| !part.is_empty());
    let three = [parts.next()?, parts.next()?, parts.next()?];
    let separator = text[text.find(SEPARATORS)?..].chars().next()?;
    (parts.next().is_none() && text.starts_with(three[0]))
        .then(|| (three, separator, &text[date.len()..]))
}

/// `None` also for what is standard already. Without an `order`, `1/5/2024` is not read.
fn time(text: &str, order: Option<Notation>) -> Option<String> {
    if !(8..=48).contains(&text.len()) || is_iso(text) {
        return None;
    }
    let ([a, b, c], separator, time_of_day) = parts(text)?;
    let number =
        |part: &str| part.parse::<u32>().ok().filter(|_| is_digits(part) && part.len() <= 2);
    let name = |part: &str| part.parse::<Month>().ok().map(|month| month.number_from_month());
    let (year, month, day) = match (name(a), name(b), order) {
        (_, month, _) if a.len() == 4 && is_digits(a) => {
            (a, month.or(number(b).filter(|_| separator != ' '))?, c)
        }
        (Some(month), ..) => (c, month, b),
        (_, Some(month), _) => (c, month, a),
        _ if separator == '.' => (c, number(b)?, a),
        _ if !"/-".contains(separator) => return None,
        (.., Some(Notation::DayFirst)) => (c, number(b)?, a),
        (.., Some(_)) => (c, number(a)?, b),
        (.., None) => return None,
    };
    let year = year.parse().ok().filter(|number| year.len() == 4 && *number >= 1000)?;
    let date = NaiveDate::from_ymd_opt(year, month, number(day)?)?;
    if time_of_day.is_empty() {
        return Some(date.to_string());
    }
    let parse = |format| NaiveTime::parse_and_remainder(time_of_day, format).ok();
    let (time, zone) =
        ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"].into_iter().find_map(parse)?;
    Some(format!("{date} {time}{zone}"))
}

/// Such as `1/5/24` or `5-Jan-24`, of which not even the year is certain.
pub(super) fn has_short_year(text: &str) -> bool {
    let Some(([a, b, year], separator, _)) = parts(text).filter(|_| text.len() <= 32) else {
        return false;
    };
    // Versions are written with dots too.
    let is_usual = separator == '/'
        || (separator == '.' && a.len() + b.len() == 4)
        || (separator == '-' && !is_digits(b));
    let in_full = format!("{a}{separator}{b}{separator}20{year}");
    is_usual
        && year.len() == 2
        && [Notation::DayFirst, Notation::MonthFirst]
            .into_iter()
            .any(|order| time(&in_full, Some(order)).is_some())
}
