//! The options that each format takes, and the values that only text files have.

use super::format::FileFormat;
use crate::error::{Error, Result};
use crate::format::setting::Setting;
use crate::format::time_pattern::TimePattern;

/// Groups of option names, each with the formats that take them.
pub(super) type Known = [(&'static [FileFormat], &'static [&'static str])];

impl<'a> Setting<'a> {
    /// Its name is spelled as in `known`.
    pub(super) fn of(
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

    /// `None` for no character at all.
    pub(super) fn character(&self) -> Result<Option<u8>> {
        match self.value.as_bytes() {
            [] | [0] => Ok(None),
            [byte] if !b"\r\n".contains(byte) => Ok(Some(*byte)),
            b"\\t" => Ok(Some(b'\t')),
            _ => Err(self.invalid("one ASCII character")),
        }
    }

    pub(super) fn separator(&self) -> Result<String> {
        let separator = self.value.replace("\\t", "\t").replace("\\u0001", "\u{1}");
        match separator.is_empty() || separator.contains(['\r', '\n']) {
            true => Err(self.invalid("one or more characters of a line")),
            false => Ok(separator),
        }
    }

    pub(super) fn pattern(&self) -> Result<Option<TimePattern>> {
        let named = |error: Error| error.context(format_args!("option '{}'", self.name));
        TimePattern::new(self.value).map(Some).map_err(named)
    }
}
