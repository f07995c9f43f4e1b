//! Spark's patterns for dates and times, such as `M/d/y` and `yyyy-MM-dd'T'HH:mm:ss[.SSS]XXX`.

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{NaiveDateTime, NaiveTime};

use crate::error::{Error, Result};

/// Spark's letters, with chrono's for printing and, where those differ, for parsing.
const LETTERS: &[(&[&str], &str, Option<&str>)] = &[
    (&["y", "yyyy", "u", "uuuu"], "%Y", None),
    (&["yy"], "%y", None),
    (&["MMMM"], "%B", None),
    (&["MMM"], "%b", None),
    (&["MM"], "%m", None),
    (&["M"], "%-m", None),
    (&["dd"], "%d", None),
    (&["d"], "%-d", None),
    (&["DDD"], "%j", None),
    (&["D"], "%-j", None),
    (&["EEEE"], "%A", None),
    (&["E", "EE", "EEE"], "%a", None),
    (&["HH"], "%H", None),
    (&["H"], "%-H", None),
    (&["hh"], "%I", None),
    (&["h"], "%-I", None),
    (&["a"], "%p", None),
    (&["mm"], "%M", None),
    (&["m"], "%-M", None),
    (&["ss"], "%S", None),
    (&["s"], "%-S", None),
    (&["SSS"], "%3f", None),
    (&["SSSSSS"], "%6f", None),
    (&["SSSSSSSSS"], "%9f", None),
    // Times are printed in UTC.
    (&["X", "XX", "XXX"], "Z", Some("%#z")),
    (&["Z", "ZZ", "ZZZ", "xx"], "+0000", Some("%#z")),
    (&["xxx"], "+00:00", Some("%#z")),
    (&["z", "zzz", "VV"], "UTC", None),
];
const MAX_OPTIONAL_SECTIONS: u32 = 6;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TimePattern {
    /// In chrono's syntax.
    pub printed: String,
    /// The same, with and without each optional section.
    parsed: Vec<String>,
}

impl TimePattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let unknown = |what: &str| {
            Error::unsupported(format!(
                "the pattern '{pattern}' has '{what}', which is not supported; the usual letters are y, M, d, H, m, s, S and X, and other text goes in single quotes"
            ))
        };
        let (mut printed, mut parsed) = (String::new(), vec![String::new()]);
        let mut without_section = None;
        for (index, part) in pattern.split('\'').enumerate() {
            let is_quoted = index % 2 == 1;
            let chars: Vec<_> =
                if is_quoted && part.is_empty() { "'" } else { part }.chars().collect();
            for run in chars.chunk_by(|a, b| a == b).map(String::from_iter) {
                let literal = run.replace('%', "%%");
                let (prints, parses) = match run.as_str() {
                    _ if is_quoted => (&*literal, None),
                    "[" if without_section.is_none()
                        && parsed.len() < 1 << MAX_OPTIONAL_SECTIONS =>
                    {
                        without_section = Some(parsed.clone());
                        continue;
                    }
                    "]" => {
                        parsed.extend(without_section.take().ok_or_else(|| unknown("]"))?);
                        continue;
                    }
                    _ if !run
                        .starts_with(|c: char| c.is_ascii_alphabetic() || "[]".contains(c)) =>
                    {
                        (&*literal, None)
                    }
                    letters => {
                        let known = LETTERS.iter().find(|known| known.0.contains(&letters));
                        known.map(|known| (known.1, known.2)).ok_or_else(|| unknown(letters))?
                    }
                };
                printed += prints;
                for format in &mut parsed {
                    // A fraction may have fewer digits than the pattern.
                    let is_fraction = !is_quoted && run.starts_with('S') && format.ends_with('.');
                    format.truncate(format.len() - usize::from(is_fraction));
                    *format += if is_fraction { "%.f" } else { parses.unwrap_or(prints) };
                }
            }
        }
        Ok(Self { printed, parsed })
    }

    /// The time in UTC. A missing month or day is the first, and a missing time midnight.
    pub fn parse(&self, text: &str) -> Option<NaiveDateTime> {
        self.parsed.iter().find_map(|format| {
            let mut parts = Parsed::new();
            parse(&mut parts, text, StrftimeItems::new(format)).ok()?;
            if parts.year_mod_100().is_some() {
                parts.set_year_div_100(20).ok()?;
            }
            // Two digits where four belong are not the first century.
            if parts.year().is_some_and(|year| year < 100 && !text.contains(&format!("{year:04}")))
            {
                return None;
            }
            if parts.ordinal().is_none() {
                let _ = (parts.set_month(1), parts.set_day(1));
            }
            let _ = (parts.set_minute(0), parts.set_ampm(false));
            let time = if parts.hour_mod_12().is_some() {
                parts.to_naive_time().ok()?
            } else {
                NaiveTime::MIN
            };
            let offset = chrono::TimeDelta::seconds(parts.offset().unwrap_or(0).into());
            parts.to_naive_date().ok()?.and_time(time).checked_sub_signed(offset)
        })
    }

    /// `None` unless it has both as numbers.
    pub fn has_day_first(&self) -> Option<bool> {
        let plain = self.printed.replace("%-", "%");
        (!plain.starts_with("%Y")).then_some(plain.find("%d")? < plain.find("%m")?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_parse_what_they_describe_and_nothing_else() {
        let cases = [
            ("M/d/y", "1/5/2024", Some("2024-01-05 00:00:00")),
            ("M/d/y", "13/5/2024", None),
            ("M/d/y", "1/5/24", None),
            ("dd.MM.yy", "05.01.84", Some("2084-01-05 00:00:00")),
            ("yyyyMMdd", "20240105", Some("2024-01-05 00:00:00")),
            ("MMM yyyy", "Feb 2024", Some("2024-02-01 00:00:00")),
            ("d/M/y h:mm a", "5/1/2024 6:07 PM", Some("2024-01-05 18:07:00")),
            (
                "y-MM-dd'T'HH:mm:ss[.SSS][XXX]",
                "2024-01-05T01:00:00.5+02:00",
                Some("2024-01-04 23:00:00.500"),
            ),
            ("y-MM-dd'T'HH:mm:ss[.SSS][XXX]", "2024-01-05T13:00:00", Some("2024-01-05 13:00:00")),
        ];
        for (pattern, text, expected) in cases {
            let parsed = TimePattern::new(pattern).unwrap().parse(text);
            assert_eq!(
                parsed.map(|time| time.to_string()).as_deref(),
                expected,
                "{pattern} {text}"
            );
        }
    }
}
