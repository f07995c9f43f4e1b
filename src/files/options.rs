//! Options as Spark names them, and the spellings of their values.

use super::format::FileFormat;
use crate::error::{Error, Result};
use crate::format::property_values::parse_bool;
use crate::format::time_pattern::TimePattern;

/// Groups of option names, each with the formats that take them.
pub(super) type Known = [(&'static [FileFormat], &'static [&'static str])];

pub(super) struct Setting<'a> {
    /// As it is spelled in [`Known`].
    pub name: &'static str,
    pub value: &'a str,
}

impl<'a> Setting<'a> {
    pub fn of(
        (key, value): &'a (String, String),
        known: &Known,
        format: FileFormat,
    ) -> Result<Self> {
        let groups = known.iter().filter(|(formats, _)| formats.contains(&format));
        let names: Vec<_> = groups.flat_map(|(_, names)| names.iter().copied()).collect();
        let name = names.iter().find(|name| name.eq_ignore_ascii_case(key)).ok_or_else(|| {
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            Error::unsupported(format!("option '{key}' is not supported; {format} takes {known}"))
        })?;
        Ok(Self { name, value })
    }

    pub fn invalid(&self, expected: &str) -> Error {
        Error::invalid(format!("option '{}' must be {expected}, not '{}'", self.name, self.value))
    }

    pub fn switch(&self) -> Result<bool> {
        parse_bool(self.value.trim()).ok_or_else(|| self.invalid("true or false"))
    }

    pub fn count(&self) -> Result<usize> {
        self.value.trim().parse().map_err(|_| self.invalid("a whole number"))
    }

    /// `None` for no character at all.
    pub fn character(&self) -> Result<Option<u8>> {
        match self.value.as_bytes() {
            [] | [0] => Ok(None),
            [byte] if !b"\r\n".contains(byte) => Ok(Some(*byte)),
            b"\\t" => Ok(Some(b'\t')),
            _ => Err(self.invalid("one ASCII character")),
        }
    }

    pub fn separator(&self) -> Result<String> {
        let separator = self.value.replace("\\t", "\t").replace("\\u0001", "\u{1}");
        match separator.is_empty() || separator.contains(['\r', '\n']) {
            true => Err(self.invalid("one or more characters of a line")),
            false => Ok(separator),
        }
    }

    pub fn pattern(&self) -> Result<Option<TimePattern>> {
        let named = |error: Error| error.context(format_args!("option '{}'", self.name));
        TimePattern::new(self.value).map(Some).map_err(named)
    }

    /// The value that goes with one of some words, in any letter case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(self.value.trim()));
        let words = || choices.iter().map(|(word, _)| format!("'{word}'")).collect::<Vec<_>>();
        chosen.map(|(_, value)| *value).ok_or_else(|| self.invalid(&words().join(" or ")))
    }
}
